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

# These need $TOMBOLA_PEERS_PREFIX, which tools/benchmark and tools/benchmark-engines set.
c_library(
    name = "llama_chain",
    srcs = ["llama_chain.c"],
    hdrs = ["llama_chain.h"],
    tags = ["manual"],
    visibility = ["//tests/llama:__pkg__"],
    deps = [
        ":measure",
        "//client:tombola",
        "@tombola_peers//:llama",
    ],
)

c_binary(
    name = "llama_steps",
    srcs = ["llama_steps.c"],
    tags = ["manual"],
    deps = [
        ":llama_chain",
        ":measure",
        "//client/llama",
    ],
)

c_binary(
    name = "time_llama",
    srcs = ["time_llama.c"],
    tags = ["manual"],
    deps = [
        ":llama_chain",
        ":workload",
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
