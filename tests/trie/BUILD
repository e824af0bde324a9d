load("//tools/rules:c.bzl", "c_library", "c_test")

exports_files(
    ["version1.trie"],
    visibility = ["//tests:__subpackages__"],
)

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

c_test(
    name = "build_test",
    deps = DEPS,
)

c_test(
    name = "file_test",
    data = ["version1.trie"],
    deps = DEPS,
)

c_test(
    name = "registry_test",
    tags = ["threads"],
    deps = DEPS,
)

c_test(
    name = "served_test",
    data = ["//server:tombolad"],
    tags = ["threads"],
    deps = [
        ":catalogs",
        "//client/served:tombola_grpc",
        "//core/trie",
        "//tests/server:daemon",
    ],
)
