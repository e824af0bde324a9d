load("//tests/cuda:cuda_test.bzl", "cuda_test")
load("//tools/rules:c.bzl", "c_binary", "c_library", "c_test")

c_library(
    name = "support",
    testonly = True,
    srcs = [
        "raw_client.c",
        "rounds.c",
    ],
    hdrs = glob(["*.h"]),
    deps = [
        "//client/served:stream",
        "//tests/server:fixture",
        "//tests/support",
    ],
)

c_test(
    name = "shared_memory_test",
    tags = ["threads"],
    deps = [":support"],
)

c_test(
    name = "protocol_test",
    tags = ["threads"],
    deps = [
        ":support",
        "//server",
    ],
)

# Its data races are its subject, so ThreadSanitizer does not run it.
c_test(
    name = "rewritten_test",
    deps = [":support"],
)

c_binary(
    name = "stand_in_tombolad",
    testonly = True,
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//server:main",
        "//tests/cuda:stand_in",
    ],
)

c_binary(
    name = "stand_in_tombola",
    testonly = True,
    deps = [
        "//client/cli:main",
        "//tests/cuda:stand_in",
    ],
)

cuda_test(
    name = "cuda_ipc_test",
    data = [
        ":stand_in_tombola",
        ":stand_in_tombolad",
    ],
    stand_in = [
        "//tests/cuda:stand_in",
        "//tests/cuda/device:slow_copy_stand_in",
    ],
    deps = [
        ":support",
        "//tests/cuda/device:rig",
        "//tests/cuda/device:slow_copy",
    ],
)
