load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "engine",
    srcs = glob(["*.c"]) + ["plan.h"],
    hdrs = [
        "engine.h",
        "outcome.h",
        "step.h",
    ],
    visibility = ["//:__subpackages__"],
    deps = [
        "//core:types",
        "//core/base",
        "//core/cpu",
        "//core/draw",
        "//core/sequence",
        "//core/settings",
    ],
)
