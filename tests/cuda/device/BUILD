load("//tests/cuda:cuda_test.bzl", "cuda_test")
load("//tools/rules:c.bzl", "c_library", "c_test")
load("//tools/rules:cuda.bzl", "cuda_library")

cuda_library(
    name = "slow_copy",
    testonly = True,
    srcs = ["slow_copy.cu"],
    hdrs = ["slow_copy.h"],
    visibility = [
        "//tests:__subpackages__",
        "//tools/gpu:__pkg__",
    ],
    deps = ["//core/cuda/device"],
)

c_library(
    name = "slow_copy_stand_in",
    testonly = True,
    srcs = ["slow_copy_stand_in.c"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":slow_copy",
        "//tests/cuda/runtime",
    ],
    alwayslink = True,
)

c_library(
    name = "rig",
    testonly = True,
    srcs = ["rig.c"],
    hdrs = ["rig.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//core/cuda/device",
        "//tests/support",
    ],
)

cuda_test(
    name = "device_test",
    stand_in = [":slow_copy_stand_in"],
    tags = ["threads"],
    visibility = ["//tests/gpu_bundle:__pkg__"],
    deps = [
        ":rig",
        ":slow_copy",
    ],
)

c_test(
    name = "stand_in_test",
    deps = [
        ":rig",
        ":slow_copy_stand_in",
    ],
)

PROGRAMS = [
    ":stand_in_test",
    "//client:libtombola.so",
    "//:bin/tombola",
    "//client/served:libtombola_grpc.so",
    "//:bin/tombolad",
]

# buildifier: disable=native-sh-test
sh_test(
    name = "product_test",
    size = "small",
    srcs = ["product_test.sh"],
    args = ["$(location %s)" % program for program in PROGRAMS],
    data = PROGRAMS,
)
