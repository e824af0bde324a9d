load("//tools/rules:c.bzl", "c_binary")

c_binary(
    name = "tombola",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
    linkopts = ["-lm"],
    visibility = ["//:__pkg__"],
    deps = [
        "//client/cli/catalog",
        "//client/cli/files:logits_file",
        "//client/cli/text",
        "//client/served:tombola_grpc",
        "//core/base",
        "//core/cpu",
        "//core/settings",
        "//proto:tuning",
        "@deps//:jansson",
    ],
)
