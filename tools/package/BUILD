load("@tombola_cuda//:toolkit.bzl", "NVCC")
load(":static_library.bzl", "static_library")

exports_files(
    ["share.files"],
    visibility = ["//tests/docs:__pkg__"],
)

# Tells licences.py which toolkit the CUDA runtime came from.
genrule(
    name = "nvcc",
    outs = ["nvcc.txt"],
    cmd = "echo '%s' >$@" % (NVCC or ""),
    tags = ["manual"],
)

static_library(
    name = "libtombola",
    library = "//client:tombola",
    tags = ["manual"],
)

static_library(
    name = "libtombola_grpc",
    library = "//client/served:tombola_grpc",
    tags = ["manual"],
)
