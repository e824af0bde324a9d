load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "settings",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:__subpackages__"],
    deps = [
        "//core:types",
        "//core/base",
        "//core/draw",
    ],
    alwayslink = True,
)
