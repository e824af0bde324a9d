load("//tools/rules:c.bzl", "c_library")
load("//tools/rules:cuda.bzl", "if_cuda")

SOURCES = glob(
    ["*.c"],
    exclude = ["absent.c"],
) + ["calls.h"]

c_library(
    name = "device",
    srcs = if_cuda(
        SOURCES,
        ["absent.c"],
    ),
    hdrs = [
        "device.h",
        "ipc.h",
    ],
    implementation_deps = if_cuda(["@tombola_cuda//:runtime"]),
    visibility = ["//:__subpackages__"],
    deps = [
        "//core:types",
        "//core/base",
    ],
)

filegroup(
    name = "sources",
    srcs = SOURCES,
    visibility = ["//tests/cuda/runtime:__pkg__"],
)
