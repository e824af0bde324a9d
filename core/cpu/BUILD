load("//tools/rules:c.bzl", "c_library")

AVX2 = [
    "-mavx2",
    "-mbmi",
    "-mbmi2",
    "-mf16c",
    "-mfma",
]

AVX512 = AVX2 + [
    "-mavx512bw",
    "-mavx512dq",
    "-mavx512f",
    "-mavx512vl",
]

c_library(
    name = "lanes",
    textual_hdrs = glob(["lanes/*.h"]),
    visibility = ["//tests/ports:__pkg__"],
    deps = ["//core/draw"],
)

# One body for every instruction set. Only x86-64 builds the last two.
[
    c_library(
        name = name,
        srcs = ["kernel/kernel.c"],
        hdrs = ["kernel/kernel.h"],
        copts = copts + ["-ftree-vectorize"],
        tags = ["manual"],
        textual_hdrs = glob(
            ["kernel/*.h"],
            exclude = ["kernel/kernel.h"],
        ),
        deps = [
            ":lanes",
            "//core/base",
            "//core/draw",
        ],
    )
    for name, copts in [
        ("portable", []),
        (
            "avx2",
            AVX2 + ["-DTB_LANES_AVX2"],
        ),
        (
            "avx512",
            AVX512 + ["-DTB_LANES_AVX512"],
        ),
    ]
]

c_library(
    name = "cpu",
    srcs = ["backend.c"],
    hdrs = [
        "backend.h",
        "floor.h",
    ],
    visibility = ["//:__subpackages__"],
    deps = [
        ":portable",
        "//core:types",
        "//core/base",
        "//core/draw",
    ] + select({
        "@platforms//cpu:x86_64": [
            ":avx2",
            ":avx512",
        ],
        "//conditions:default": [],
    }),
)
