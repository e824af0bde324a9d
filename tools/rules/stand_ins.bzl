"""Stand-ins for the repositories that Bazel would otherwise download, so that it builds offline."""

def _forwards(*rules):
    return "".join(["def %s(**kwargs):\n    native.%s(**kwargs)\n" % (rule, rule) for rule in rules])

# Bazel's own packages load these. Only the C rules are ever built.
_FILES = {
    "bazel_skylib": {
        "BUILD": "",
        "bzl_library.bzl": "def bzl_library(name, **kwargs):\n    native.filegroup(name = name)\n",
    },
    "remote_coverage_tools": {
        "BUILD": """
package(default_visibility = ["//visibility:public"])
filegroup(name = "coverage_report_generator", srcs = ["BUILD"])
filegroup(name = "lcov_merger", srcs = ["BUILD"])
""",
    },
    "rules_cc": {
        "cc/BUILD": "",
        "cc/defs.bzl": _forwards("cc_binary", "cc_library", "cc_test", "cc_toolchain", "cc_toolchain_suite"),
    },
    "rules_python": {
        "python/BUILD": "",
        "python/defs.bzl": _forwards("py_binary", "py_library", "py_test"),
    },
}

def _stand_in_impl(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text, executable = False)

_stand_in = repository_rule(implementation = _stand_in_impl, attrs = {"files": attr.string_dict()})

def is_debian_bazel():
    """Debian builds its Bazel, 4.2, without a version."""
    return not native.bazel_version

# buildifier: disable=unnamed-macro
def stand_ins():
    """Declares those that the workspace has not."""
    for name, files in _FILES.items():
        if not native.existing_rule(name):
            _stand_in(name = name, files = files)
    if is_debian_bazel() and not native.existing_rule("rules_java"):
        native.local_repository(name = "rules_java", path = "/usr/share/bazel/rules/java")
