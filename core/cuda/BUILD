load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "packet",
    hdrs = ["packet.h"],
    visibility = [":__subpackages__"],
    deps = ["//core/draw"],
)

c_library(
    name = "cuda",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = [
            "backend.h",
            "packet.h",
        ],
    ),
    hdrs = ["backend.h"],
    visibility = ["//:__subpackages__"],
    deps = [
        ":packet",
        "//core:types",
        "//core/base",
        "//core/cpu",
        "//core/cuda/device",
        "//core/cuda/kernel",
        "//core/draw",
        "//core/settings",
    ],
)
