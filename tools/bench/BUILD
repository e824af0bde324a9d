load("//tools/rules:c.bzl", "c_binary", "c_library")

c_library(
    name = "workload",
    srcs = ["workload.c"],
    hdrs = ["workload.h"],
    deps = [
        "//core:types",
        "//core/engine",
        "//core/settings",
    ],
)

c_binary(
    name = "time_tombola",
    srcs = ["time_tombola.c"],
    deps = [
        ":workload",
        "//client:tombola",
        "//core/cpu",
        "//core/engine",
    ],
)

# Needs $TOMBOLA_PEERS_PREFIX, which tools/benchmark sets.
c_binary(
    name = "time_llama",
    srcs = ["time_llama.c"],
    tags = ["manual"],
    deps = [
        ":workload",
        "@peers//:llama",
    ],
)
