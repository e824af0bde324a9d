load("//tools/rules:c.bzl", "c_library", "c_test")

# A test adds the SDK of its choice.
c_library(
    name = "support",
    testonly = True,
    srcs = [
        "driver.c",
        "listing.c",
        "lockstep.c",
        "naive.c",
    ],
    hdrs = glob(["*.h"]),
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//core/draw",
        "//tests/support",
        "//tests/trie:catalogs",
    ],
)

DEPS = [
    ":support",
    "//client:tombola",
]

c_test(
    name = "conformance_test",
    tags = ["threads"],
    deps = DEPS,
)

[
    c_test(
        name = name,
        deps = DEPS,
    )
    for name in [
        "constrained_test",
        "filter_test",
        "sampling_test",
        "search_test",
    ]
]

c_test(
    name = "served_test",
    tags = ["threads"],
    deps = [
        ":support",
        "//tests/server:fixture",
    ],
)

exports_files(glob(["*_test.c"]))
