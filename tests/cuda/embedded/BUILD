load("//tests/cuda:cuda_test.bzl", "cuda_test")
load("//tools/rules:c.bzl", "c_library", "c_test")

c_library(
    name = "worker",
    testonly = True,
    srcs = ["worker.c"],
    hdrs = ["worker.h"],
    deps = [
        "//client:tombola",
        "//tests/cuda:gpu",
        "//tests/cuda:only_cuda",
        "//tests/support",
    ],
)

cuda_test(
    name = "streams_test",
    stand_in = [
        "//tests/cuda:stand_in",
        "//tests/cuda/device:slow_copy_stand_in",
    ],
    deps = [
        ":worker",
        "//tests/cuda/device:slow_copy",
    ],
)

[
    cuda_test(
        name = name,
        stand_in = ["//tests/cuda:stand_in"],
        deps = [":worker"],
    )
    for name in [
        "failures_test",
        "graphs_test",
    ]
]

c_test(
    name = "calls_test",
    srcs = ["calls_test.c"],
    deps = [
        ":worker",
        "//tests/cuda:stand_in",
    ],
)
