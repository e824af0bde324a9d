load("//tools/rules:c.bzl", "c_library")
load(":cuda_test.bzl", "cuda_test")

# All that a program needs to use the CUDA back end without a GPU.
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

# The fibers are slow, so this takes the first cases only. On a GPU it takes them all.
cuda_test(
    name = "conformance_test",
    srcs = ["//tests/core:conformance_test.c"],
    env = {"TOMBOLA_CASES": "800"},
    stand_in = [":stand_in"],
    deps = DEPS,
)

cuda_test(
    name = "known_faults_test",
    srcs = ["//tests/core:known_faults_test.c"],
    stand_in = [":stand_in"],
    deps = DEPS,
)

cuda_test(
    name = "changes_test",
    srcs = ["//tests/core:sequence/model_test.c"],
    env = {"TOMBOLA_GAMES": "1"},
    stand_in = [":stand_in"],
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

cuda_test(
    name = "parity_test",
    stand_in = [":stand_in"],
    deps = DEPS + [
        ":gpu",
        "//core/engine",
    ],
)

cuda_test(
    name = "embedded_test",
    stand_in = [
        ":stand_in",
        "//tests/cuda/device:slow_copy_stand_in",
    ],
    deps = DEPS + [
        ":gpu",
        "//tests/cuda/device:slow_copy",
    ],
)

cuda_test(
    name = "shards_test",
    srcs = ["//tests/core:engine/shards_test.c"],
    env = {"TOMBOLA_CASES": "100"},
    stand_in = [":stand_in"],
    deps = DEPS + ["//core/engine"],
)

# Its other tests have thousands of beams, which take the fibers minutes.
cuda_test(
    name = "search_test",
    srcs = ["//tests/search:conformance_test.c"],
    env = {
        "TESTBRIDGE_TEST_ONLY": "random_searches",
        "TOMBOLA_SEARCHES": "8",
    },
    stand_in = [":stand_in"],
    deps = DEPS + ["//tests/search:support"],
)

cuda_test(
    name = "search_faults_test",
    srcs = ["//tests/search:search_test.c"],
    stand_in = [":stand_in"],
    deps = DEPS + ["//tests/search:support"],
)

cuda_test(
    name = "constrained_test",
    srcs = ["//tests/search:constrained_test.c"],
    env = {
        "TESTBRIDGE_TEST_ONLY": "any_run",
        "TOMBOLA_WALKS": "30",
    },
    stand_in = [":stand_in"],
    deps = DEPS + ["//tests/search:support"],
)

cuda_test(
    name = "rounds_test",
    srcs = ["//tests/core/speculation:conformance_test.c"],
    env = {"TOMBOLA_CASES": "60"},
    stand_in = [":stand_in"],
    deps = DEPS + ["//tests/core/speculation:rounds"],
)

cuda_test(
    name = "refused_rounds_test",
    srcs = ["//tests/core/speculation:refusals_test.c"],
    stand_in = [":stand_in"],
    deps = DEPS + ["//tests/core/speculation:rounds"],
)
