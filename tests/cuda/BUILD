load("//tools/rules:c.bzl", "c_library", "c_test")
load(":cuda_test.bzl", "kernel_test")

# All that a program needs to use the CUDA back end with no GPU and no toolkit.
alias(
    name = "stand_in",
    testonly = True,
    actual = "//tests/cuda/fibers:kernels",
    visibility = ["//tests:__subpackages__"],
)

c_library(
    name = "only_cuda",
    testonly = True,
    srcs = ["only_cuda.c"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//tests/support"],
    alwayslink = True,
)

DEPS = [
    ":only_cuda",
    "//client:tombola",
    "//core/base",
    "//core/draw",
    "//tests/support",
]

# Without a GPU kernels are slow, so this takes the first cases only. On one it takes them all.
kernel_test(
    name = "conformance_test",
    srcs = ["//tests/core:conformance_test.c"],
    env = {"TOMBOLA_CASES": "800"},
    deps = DEPS,
)

kernel_test(
    name = "known_faults_test",
    srcs = ["//tests/core:known_faults_test.c"],
    deps = DEPS,
)

kernel_test(
    name = "inputs_test",
    srcs = ["//tests/core:engine/inputs_test.c"],
    deps = DEPS,
)

kernel_test(
    name = "partial_test",
    srcs = ["//tests/core:engine/partial_test.c"],
    env = {"TOMBOLA_CASES": "150"},
    deps = DEPS,
)

kernel_test(
    name = "rollouts_test",
    srcs = ["//tests/core:engine/rollouts_test.c"],
    env = {"TOMBOLA_CASES": "30"},
    deps = DEPS,
)

kernel_test(
    name = "changes_test",
    srcs = ["//tests/core:sequence/model_test.c"],
    env = {"TOMBOLA_GAMES": "1"},
    deps = DEPS,
)

c_library(
    name = "gpu",
    testonly = True,
    srcs = ["gpu.c"],
    hdrs = ["gpu.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//tests/cuda/runtime:headers",
        "//tests/support",
    ],
)

kernel_test(
    name = "parity_test",
    deps = DEPS + [
        ":gpu",
        "//core/engine",
    ],
)

kernel_test(
    name = "routes_test",
    deps = DEPS + [":gpu"],
)

kernel_test(
    name = "device_drafts_test",
    env = {"TOMBOLA_GAMES": "25"},
    deps = DEPS + [":gpu"],
)

c_test(
    name = "pipeline_test",
    deps = [":stand_in"] + DEPS + [":gpu"],
)

kernel_test(
    name = "shards_test",
    srcs = ["//tests/core:engine/shards_test.c"],
    env = {"TOMBOLA_CASES": "100"},
    deps = DEPS + ["//core/engine"],
)

# Its other tests have thousands of beams, which take minutes without a GPU.
kernel_test(
    name = "search_test",
    srcs = ["//tests/search:conformance_test.c"],
    env = {
        "TESTBRIDGE_TEST_ONLY": "random_searches",
        "TOMBOLA_SEARCHES": "8",
    },
    deps = DEPS + ["//tests/search:support"],
)

kernel_test(
    name = "beam_sampling_test",
    srcs = ["//tests/search:sampling_test.c"],
    deps = DEPS + ["//tests/search:support"],
)

kernel_test(
    name = "search_faults_test",
    srcs = ["//tests/search:search_test.c"],
    deps = DEPS + ["//tests/search:support"],
)

kernel_test(
    name = "constrained_test",
    srcs = ["//tests/search:constrained_test.c"],
    env = {
        "TESTBRIDGE_TEST_ONLY": "any_run",
        "TOMBOLA_WALKS": "30",
    },
    deps = DEPS + ["//tests/search:support"],
)

kernel_test(
    name = "rounds_test",
    srcs = ["//tests/core/speculation:conformance_test.c"],
    env = {"TOMBOLA_CASES": "60"},
    deps = DEPS + ["//tests/core/speculation:rounds"],
)

kernel_test(
    name = "refused_rounds_test",
    srcs = ["//tests/core/speculation:refusals_test.c"],
    deps = DEPS + ["//tests/core/speculation:rounds"],
)
