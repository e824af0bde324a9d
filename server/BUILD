load("//tools/rules:c.bzl", "c_binary", "c_library")

c_library(
    name = "server",
    srcs = glob(
        ["*.c"],
        exclude = ["main.c"],
    ),
    hdrs = glob(["*.h"]),
    linkopts = ["-pthread"],
    visibility = [
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//core:types",
        "//core/base",
        "//core/engine",
        "//core/trie",
        "//proto",
        "//proto:secrets",
        "//server/schema",
        "@deps//:crypto",
        "@deps//:grpc",
        "@deps//:jansson",
        "@deps//:microhttpd",
    ],
)

c_binary(
    name = "tombolad",
    srcs = ["main.c"],
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":server",
        "//core/base",
        "//proto:tuning",
    ],
)
