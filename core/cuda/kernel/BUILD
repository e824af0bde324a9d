load("//tools/rules:cuda.bzl", "cuda_library")

cuda_library(
    name = "kernel",
    srcs = ["kernel.cu"],
    hdrs = glob(["*.cuh"]) + ["kernel.h"],
    otherwise = ["absent.c"],
    visibility = [
        "//core/cuda:__pkg__",
        "//tests/cuda:__subpackages__",
    ],
    deps = [
        "//core/cuda:packet",
        "//core/draw",
    ],
)

exports_files(
    ["kernel.cu"],
    visibility = ["//tests/cuda:__subpackages__"],
)
