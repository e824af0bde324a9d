load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/rules:c.bzl", "c_binary", "c_library", "c_test")
load(":machine_code.bzl", "machine_code")

package(
    default_testonly = True,
    default_visibility = [
        "//tests:__subpackages__",
        "//tools/gpu:__pkg__",
    ],
)

constraint_setting(
    name = "place",
    testonly = False,
)

# No platform has this, so Bazel skips whatever asks for it.
constraint_value(
    name = "nowhere",
    testonly = False,
    constraint_setting = ":place",
    visibility = ["//visibility:public"],
)

c_library(
    name = "header",
    hdrs = [
        "counts.h",
        "interpreter.h",
    ],
)

cc_library(
    name = "interpreter",
    srcs = glob([
        "code/*",
        "instructions/*",
        "machine/*",
    ]) + [
        "interpreter.cc",
        "profile.cc",
        "profile.h",
    ],
    copts = [
        "-std=c++17",
        # Its speed comes from loops over 32 lanes that the compiler vectorises.
        "-O3",
        "-ffp-contract=off",
        "-fno-math-errno",
        "-fno-semantic-interposition",
        "-Wall",
        "-Wextra",
        "-Wshadow",
    ] + select({
        "@platforms//cpu:x86_64": [
            "-mavx2",
            "-mbmi",
            "-mbmi2",
            "-mfma",
            # Otherwise gcc copies rows 16 bytes at a time, and the loads that follow stall.
            "-mtune=skylake-avx512",
        ],
        "//conditions:default": [],
    }),
    linkstatic = True,
    # It has nothing to run without machine code, so a build with no toolkit need not compile it.
    tags = ["manual"],
    deps = [
        ":header",
        "//tests/cuda/runtime",
    ],
)

machine_code(
    name = "tb_kernel_code",
    src = "//core/cuda/kernel:kernel.cu",
    headers = "//core/cuda/kernel",
)

# All that a program needs to run the CUDA back end's machine code without a GPU. This depends on
# the real kernels so as to come before them in a link, which then takes none.
c_library(
    name = "kernels",
    srcs = [
        "kernels.c",
        "uncounted_check.c",
    ],
    linkopts = ["-Wl,--wrap=tb_cuda_self_check"],
    deps = [
        ":interpreter",
        ":tb_kernel_code",
        "//core/cuda",
        "//core/cuda/kernel",
    ],
    alwayslink = True,
)

c_library(
    name = "emulate",
    srcs = ["emulate.c"],
    linkopts = ["-Wl,--wrap=main"],
    deps = [":kernels"],
    alwayslink = True,
)

# `tombola` looks for `tombolad` in its own folder.
c_binary(
    name = "bin/tombola",
    deps = [
        ":emulate",
        "//client/cli:main",
    ],
)

c_binary(
    name = "bin/tombolad",
    deps = [
        ":emulate",
        "//server:main",
    ],
)

filegroup(
    name = "programs",
    srcs = [
        ":bin/tombola",
        ":bin/tombolad",
    ],
)

c_test(
    name = "counts_test",
    deps = [
        ":kernels",
        "//tests/cuda/runtime",
        "//tests/support",
        "//tools/gpu:workload",
    ],
)

# buildifier: disable=native-sh-test
sh_test(
    name = "emulate_test",
    size = "small",
    timeout = "moderate",
    srcs = ["emulate_test.sh"],
    args = [
        "$(location :bin/tombola)",
        "$(location //:bin/tombola)",
        "$(location //tests/data:gpt2.npy)",
    ],
    data = [
        ":bin/tombola",
        ":bin/tombolad",
        "//:bin/tombola",
        "//tests/data:gpt2.npy",
    ],
)
