load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "draw",
    srcs = ["beam_top_k.c"],
    hdrs = [
        "acceptance.h",
        "as_given.h",
        "backend.h",
        "beam_top_k.h",
        "chain.h",
        "device_results.h",
        "inline.h",
        "input.h",
        "job.h",
        "lanes_scalar.h",
        "moments.h",
        "noise.h",
        "scalar.h",
    ],
    linkopts = ["-lm"],
    textual_hdrs = [
        "arithmetic.h",
        "stages.h",
    ],
    visibility = [
        "//core:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//core:types",
        "//core/base",
    ],
)
