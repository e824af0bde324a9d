load("//tools/rules:c.bzl", "c_binary", "c_library")

c_library(
    name = "main",
    srcs = glob([
        "*.c",
        "*.h",
        "load/*.c",
        "load/*.h",
        "verify/*.c",
        "verify/*.h",
    ]),
    linkopts = ["-lm"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//client/cli/catalog",
        "//client/cli/files:bytes",
        "//client/cli/files:logits_file",
        "//client/cli/text",
        "//client/served:tombola_grpc",
        "//core/base",
        "//core/cpu",
        "//core/cuda/device",
        "//core/settings",
        "//core/trie",
        "//proto:tuning",
        "@deps//:hdr_histogram",
        "@deps//:jansson",
    ],
    alwayslink = True,
)

c_binary(
    name = "tombola",
    visibility = ["//:__pkg__"],
    deps = [":main"],
)
