load("//tools/rules:c.bzl", "c_binary", "c_library")
load("//tools/rules:cuda.bzl", "cuda_library")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

exports_files(["run"])

cuda_library(
    name = "floor",
    testonly = True,
    srcs = ["floor.cu"],
    hdrs = ["floor.h"],
)

c_library(
    name = "timing",
    srcs = ["time_gpu.c"],
    deps = [
        ":floor",
        "//client:tombola",
        "//core/base",
        "//core/cuda/device",
        "//tests/cuda/device:slow_copy",
        "//tests/cuda/runtime:headers",
    ],
    alwayslink = True,
)

c_binary(
    name = "time_gpu",
    tags = ["manual"],
    deps = [":timing"],
)
