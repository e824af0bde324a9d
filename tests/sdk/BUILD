load("//tools/rules:c.bzl", "c_library", "c_test")

DEPS = [
    "//client:tombola",
    "//tests/support",
]

c_library(
    name = "busy",
    testonly = True,
    srcs = ["busy.c"],
    hdrs = ["busy.h"],
    deps = [
        "//tests/search:support",
        "//tests/support",
    ],
)

MEMORY_DEPS = DEPS + [
    ":busy",
    "//tests/core/speculation:rounds",
    "//tests/search:support",
    "//tests/support/heap",
    "//tests/trie:catalogs",
]

c_test(
    name = "steady_memory_test",
    deps = MEMORY_DEPS,
)

c_test(
    name = "out_of_memory_test",
    linkopts = ["-Wl,--wrap=pthread_create"],
    deps = MEMORY_DEPS,
)

c_test(
    name = "owned_results_test",
    deps = MEMORY_DEPS,
)

c_test(
    name = "constraint_test",
    deps = DEPS + ["//tests/core/speculation:rounds"],
)

c_test(
    name = "lazy_mask_test",
    deps = DEPS,
)

c_test(
    name = "in_flight_test",
    deps = DEPS,
)

c_test(
    name = "fork_test",
    deps = DEPS,
)

c_test(
    name = "layout_test",
    deps = DEPS,
)

c_test(
    name = "misuse_test",
    deps = DEPS,
)

c_test(
    name = "speculate_test",
    deps = DEPS + ["//tests/core/speculation:rounds"],
)

# buildifier: disable=native-sh-test
sh_test(
    name = "library_test",
    size = "small",
    srcs = ["library_test.sh"],
    args = ["$(location //client:libtombola.so)"],
    data = [
        "//client:include/tombola/speculate.h",
        "//client:include/tombola/tombola.h",
        "//client:libtombola.so",
        "//core:include/tombola/trie.h",
        "//core:include/tombola/types.h",
    ],
)
