load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "trie",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:__subpackages__"],
    deps = [
        "//core:types",
        "//core/base",
        "@tombola_deps//:xxhash",
    ],
    alwayslink = True,
)
