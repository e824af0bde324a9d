load("//tools/rules:c.bzl", "c_binary", "c_library")

c_library(
    name = "server",
    srcs = [
        "call.c",
        "call.h",
        "listen.c",
        "methods.c",
        "methods.h",
        "server.c",
        "workers.c",
        "workers.h",
    ],
    hdrs = [
        "listen.h",
        "server.h",
    ],
    linkopts = ["-pthread"],
    visibility = [
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//core:types",
        "//core/base",
        "//core/engine",
        "//proto",
        "@deps//:grpc",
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
