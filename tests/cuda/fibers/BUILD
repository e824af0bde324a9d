load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

COPTS = [
    "-std=c++17",
    "-ffp-contract=off",
    "-fno-exceptions",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    # Fibers take turns on one thread, so ThreadSanitizer has nothing to learn from them.
    "-fno-sanitize=thread",
    "-Wall",
    "-Wextra",
    "-Wshadow",
]

cc_library(
    name = "fibers",
    testonly = True,
    srcs = ["fibers.cc"],
    hdrs = [
        "fibers.h",
        "miscompute.h",
    ],
    copts = COPTS,
    linkstatic = True,
    deps = [
        "//core/base",
        "//tests/cuda/runtime",
        "//tests/support",
    ],
)

# This depends on the real kernels so as to come before them in a link, which then takes none.
cc_library(
    name = "kernels",
    testonly = True,
    srcs = ["kernels.cc"],
    copts = COPTS,
    linkstatic = True,
    textual_hdrs = ["//core/cuda/kernel:kernel.cu"],
    visibility = ["//tests/cuda:__pkg__"],
    deps = [
        ":fibers",
        "//core/cuda/kernel",
    ],
    alwayslink = True,
)

cc_test(
    name = "faults_test",
    size = "small",
    srcs = ["faults_test.cc"],
    copts = COPTS,
    deps = [
        ":fibers",
        "@tombola_deps//:cmocka",
    ],
)
