load("//tools/rules:c.bzl", "c_binary", "c_library")

c_library(
    name = "latencies",
    srcs = ["commands/load/latencies.c"],
    hdrs = ["commands/load/latencies.h"],
    linkopts = ["-lm"],
    visibility = ["//tests/cli:__pkg__"],
)

c_library(
    name = "main",
    srcs = glob(
        [
            "**/*.c",
            "**/*.h",
        ],
        exclude = ["commands/load/latencies.*"],
    ),
    linkopts = ["-lm"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":latencies",
        "//client:sdk",
        "//client/cli/catalog",
        "//client/cli/files:bytes",
        "//client/cli/files:logits_file",
        "//client/cli/text",
        "//client/served:tombola_grpc",
        "//core/base",
        "//core/cpu",
        "//core/cuda/device",
        "//core/engine",
        "//core/settings",
        "//core/trie",
        "//proto:tuning",
        "@tombola_deps//:jansson",
    ],
    alwayslink = True,
)

c_binary(
    name = "tombola",
    visibility = ["//:__pkg__"],
    deps = [":main"],
)
