load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "base",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    linkopts = [
        "-lm",
        "-pthread",
    ],
    visibility = ["//:__subpackages__"],
    deps = ["//core:types"],
    alwayslink = True,
)
