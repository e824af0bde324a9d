load("//tools/rules:c.bzl", "c_binary", "c_library")

c_library(
    name = "measure",
    srcs = ["measure.c"],
    hdrs = ["measure.h"],
    visibility = [
        "//tools/bench:__subpackages__",
        "//tools/gpu:__pkg__",
    ],
    deps = [
        "//core:types",
        "//core/base",
    ],
)

c_library(
    name = "workload",
    srcs = ["workload.c"],
    hdrs = ["workload.h"],
    deps = [
        ":measure",
        "//core/base",
        "//core/cpu",
        "//core/settings",
    ],
)

filegroup(
    name = "scripts",
    srcs = glob(["*.py"]) + ["//tools/bench/survey:scripts"],
    visibility = ["//tests/bench:__pkg__"],
)

[
    c_binary(
        name = name,
        srcs = [name + ".c"],
        deps = [
            ":workload",
            "//client:tombola",
            "//core/cpu",
            "//core/engine",
        ],
    )
    for name in [
        "time_beams",
        "time_rounds",
        "time_tombola",
    ]
]

# Needs $TOMBOLA_PEERS_PREFIX, which tools/benchmark sets.
c_binary(
    name = "time_llama",
    srcs = ["time_llama.c"],
    tags = ["manual"],
    deps = [
        ":workload",
        "@tombola_peers//:llama",
    ],
)

c_binary(
    name = "time_history",
    srcs = ["time_history.c"],
    tags = ["manual"],
    deps = [
        ":measure",
        "//client:tombola",
        "//core/base",
        "@tombola_peers//:llama",
    ],
)

c_binary(
    name = "time_trie",
    srcs = ["time_trie.c"],
    deps = [
        ":measure",
        "//core/base",
        "//core/trie",
    ],
)
