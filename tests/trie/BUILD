load("//tools/rules:c.bzl", "c_library", "c_test")

c_library(
    name = "catalogs",
    testonly = True,
    srcs = ["catalogs.c"],
    hdrs = ["catalogs.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//tests/support"],
)

DEPS = [
    ":catalogs",
    "//client:tombola",
    "//core/trie",
]

c_test(
    name = "walk_test",
    deps = DEPS,
)
