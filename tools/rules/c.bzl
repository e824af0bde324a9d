"""C targets with the project's compiler flags."""

load("@deps//:prefix.bzl", "DEBIAN_BAZEL")
load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

_COPTS = [
    "-std=c11",
    "-D_GNU_SOURCE",
    "-fvisibility=hidden",
    # Tokens are defined by one order of IEEE operations, so the compiler may not fuse or reorder.
    "-ffp-contract=off",
    "-fno-fast-math",
    "-fno-math-errno",
    # gcc 12 can rewrite a loop's address as an offset from 0, and then drop the "null" access.
    "-fno-delete-null-pointer-checks",
    "-Wall",
    "-Wextra",
    "-Wshadow",
    "-Wstrict-prototypes",
    "-Wmissing-prototypes",
    "-Wvla",
] + select({
    # A workspace that depends on this one may be in Bazel's default mode, which does not optimise.
    "//tools/rules:fastbuild": ["-O2"],
    "//conditions:default": [],
})

def c_library(name, copts = [], deps = [], **kwargs):
    if DEBIAN_BAZEL:  # which lacks this attribute
        deps = deps + kwargs.pop("implementation_deps", [])
    cc_library(name = name, copts = _COPTS + copts, deps = deps, linkstatic = True, **kwargs)

def c_binary(name, copts = [], **kwargs):
    cc_binary(name = name, copts = _COPTS + copts, **kwargs)

def c_test(name, srcs = None, copts = [], deps = [], size = "small", **kwargs):
    """A CMocka suite, by default in NAME.c."""
    cc_test(
        name = name,
        srcs = srcs or [name + ".c"],
        copts = _COPTS + copts,
        deps = deps + ["@deps//:cmocka"],
        size = size,
        timeout = "moderate",
        **kwargs
    )
