"""C targets with the project's compiler flags."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load("@tombola_deps//:prefix.bzl", "DEBIAN_BAZEL")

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

# What each top folder may use. Visibility cannot say it, since the SDK's targets are public.
_LAYERS = {
    "client": ["client", "core", "proto"],
    "core": ["core"],
    "proto": ["core", "proto"],
    "server": ["core", "proto", "server"],
}

def _check_layers(name, deps):
    allowed = _LAYERS.get(native.package_name().split("/")[0])
    if not allowed or type(deps) != "list":
        return
    for dep in deps:
        if dep.startswith("//") and dep[2:].replace(":", "/").split("/")[0] not in allowed:
            fail("%s may use only %s, not %s" % (name, ", ".join(allowed), dep))

def c_library(name, copts = [], deps = [], **kwargs):
    _check_layers(name, deps)
    if DEBIAN_BAZEL:  # which lacks this attribute
        deps = deps + kwargs.pop("implementation_deps", [])
    cc_library(name = name, copts = _COPTS + copts, deps = deps, linkstatic = True, **kwargs)

def c_binary(name, copts = [], **kwargs):
    _check_layers(name, kwargs.get("deps", []))
    cc_binary(name = name, copts = _COPTS + copts, **kwargs)

def c_test(name, srcs = None, copts = [], deps = [], size = "small", **kwargs):
    """A CMocka suite, by default in NAME.c."""
    cc_test(
        name = name,
        srcs = srcs or [name + ".c"],
        copts = _COPTS + copts,
        deps = deps + ["@tombola_deps//:cmocka"],
        size = size,
        timeout = "moderate",
        **kwargs
    )
