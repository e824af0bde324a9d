load("@rules_cc//cc:defs.bzl", "cc_toolchain")
load(":config.bzl", "config")

ARM_LINUX = [
    "@platforms//cpu:aarch64",
    "@platforms//os:linux",
]

platform(
    name = "platform",
    constraint_values = ARM_LINUX,
)

config(name = "config")

filegroup(name = "nothing")

cc_toolchain(
    name = "gcc",
    all_files = ":nothing",
    compiler_files = ":nothing",
    dwp_files = ":nothing",
    linker_files = ":nothing",
    objcopy_files = ":nothing",
    strip_files = ":nothing",
    toolchain_config = ":config",
)

toolchain(
    name = "toolchain",
    target_compatible_with = ARM_LINUX,
    toolchain = ":gcc",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)

# buildifier: disable=native-sh-binary
sh_binary(
    name = "run",
    srcs = ["run.sh"],
)
