load("//tools/rules:c.bzl", "c_binary", "c_library")

c_library(
    name = "stream",
    srcs = [
        "connection.c",
        "exchange.c",
        "keepalive.c",
        "keepalive.h",
        "stream.c",
    ],
    hdrs = [
        "connection.h",
        "exchange.h",
        "stream.h",
    ],
    linkopts = ["-pthread"],
    visibility = [
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//client:headers",
        "//core/base",
        "//proto",
        "//proto:secrets",
        "@tombola_deps//:grpc",
    ],
)

c_library(
    name = "tombola_grpc",
    srcs = [
        "backup.c",
        "backup.h",
        "endpoints.c",
        "endpoints.h",
        "regions.c",
        "regions.h",
        "replay.c",
        "replay.h",
        "replicas.c",
        "served.c",
        "served.h",
        "staging.c",
        "staging.h",
        "tries.c",
        "tries.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":stream",
        "//client:headers",
        "//client:sdk",
        "//core/base",
        "//core/cuda/device",
        "//core/sequence",
        "//core/settings",
        "//core/trie",
        "//proto",
    ],
    alwayslink = True,
)

c_binary(
    name = "libtombola_grpc.so",
    linkopts = [
        "-Wl,--version-script=$(location //client:sdk/exports.lds)",
        "-Wl,-soname,libtombola_grpc.so",
    ],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [
        ":tombola_grpc",
        "//client:sdk/exports.lds",
    ],
)
