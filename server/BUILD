load("//tools/rules:c.bzl", "c_binary", "c_library")

c_library(
    name = "server",
    srcs = glob(
        [
            "*.c",
            "regions/*.c",
        ],
        exclude = ["main.c"],
    ),
    hdrs = glob([
        "*.h",
        "regions/*.h",
    ]),
    linkopts = ["-pthread"],
    visibility = [
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//core:types",
        "//core/base",
        "//core/cuda/device",
        "//core/engine",
        "//core/sequence",
        "//core/trie",
        "//proto",
        "//proto:secrets",
        "//server/schema",
        "@tombola_deps//:crypto",
        "@tombola_deps//:grpc",
        "@tombola_deps//:jansson",
        "@tombola_deps//:microhttpd",
    ],
)

c_library(
    name = "main",
    srcs = ["main.c"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":server",
        "//core/base",
        "//core/engine",
        "//proto:tuning",
    ],
    alwayslink = True,
)

c_binary(
    name = "tombolad",
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [":main"],
)
