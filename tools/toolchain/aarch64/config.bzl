"""Debian's cross compiler for 64-bit Arm."""

load("@bazel_tools//tools/cpp:cc_toolchain_config_lib.bzl", "feature", "tool_path")

def _config_impl(ctx):
    # buildifier: disable=native-cc-common
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        abi_libc_version = "glibc",
        abi_version = "gcc",
        compiler = "gcc",
        cxx_builtin_include_directories = ["/usr"],
        features = [feature(name = "supports_pic", enabled = True)],
        host_system_name = "local",
        target_cpu = "aarch64",
        target_libc = "glibc",
        target_system_name = "aarch64-linux-gnu",
        tool_paths = [
            tool_path(name = name, path = "/usr/bin/aarch64-linux-gnu-" + name)
            for name in ("ar", "cpp", "gcc", "gcov", "ld", "nm", "objdump", "strip")
        ],
        toolchain_identifier = "aarch64-linux-gnu",
    )

config = rule(implementation = _config_impl)
