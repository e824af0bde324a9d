load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "sequence",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:__subpackages__"],
    deps = [
        "//core:types",
        "//core/base",
        "//core/draw",
        "//core/settings",
        "//core/trie",
    ],
    alwayslink = True,
)
