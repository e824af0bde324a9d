"""Suites that run both over the stand-in and on a real GPU."""

load("//tools/rules:c.bzl", "c_binary", "c_test")

def cuda_test(name, srcs = None, deps = [], stand_in = ["//tests/cuda/runtime"], **kwargs):
    """NAME runs over the stand-in, with TB_STAND_IN defined. NAME_on_gpu goes into the GPU bundle.

    Args:
      name: the test.
      srcs: by default NAME.c.
      deps: what both link.
      stand_in: what replaces CUDA in the test.
      **kwargs: for the test alone.
    """
    srcs = srcs or [name + ".c"]
    c_test(
        name = name,
        srcs = srcs,
        local_defines = ["TB_STAND_IN"],
        deps = stand_in + deps,
        **kwargs
    )
    c_binary(
        name = name + "_on_gpu",
        testonly = True,
        srcs = srcs,
        tags = ["manual", "on_gpu"],
        deps = deps + ["//tests/cuda/runtime:headers", "@tombola_deps//:cmocka"],
    )
