load("//tools/rules:c.bzl", "c_binary", "c_library")

package(default_visibility = [
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

filegroup(
    name = "examples",
    srcs = glob(["examples/*.py"]),
)

filegroup(
    name = "native_sources",
    srcs = glob(["native/*"]),
)

# The Python that loads a module supplies the symbols of its C API.
LINK_MODULE = ["-Wl,--version-script=$(location native/exports.lds)"]

c_library(
    name = "binding_headers",
    hdrs = glob(["native/*.h"]),
    deps = [
        "//client:headers",
        "//client:sdk",
        "//core/base",
        "//core/engine",
        "//core/settings",
        "@tombola_deps//:dlpack",
        "@tombola_deps//:python",
    ],
)

c_library(
    name = "binding",
    srcs = glob(
        ["native/*.c"],
        exclude = ["native/served.c"],
    ),
    deps = [":binding_headers"],
    alwayslink = True,
)

c_binary(
    name = "_native.abi3.so",
    linkopts = LINK_MODULE,
    linkshared = True,
    deps = [
        "native/exports.lds",
        ":binding",
    ],
)

c_binary(
    name = "_served.abi3.so",
    srcs = [
        "native/objects.h",
        "native/served.c",
    ],
    linkopts = LINK_MODULE,
    linkshared = True,
    deps = [
        "native/exports.lds",
        "//client:sdk",
        "//client/served:tombola_grpc",
        "@tombola_deps//:python",
    ],
)

SOURCES = glob(["tombola/**/*.py*"]) + ["tombola/py.typed"]

MODULES = [
    "_native.abi3.so",
    "_served.abi3.so",
]

# The whole package in one folder: put bazel-bin/client/python/site on PYTHONPATH.
genrule(
    name = "python",
    srcs = SOURCES + MODULES,
    outs = ["site/" + source for source in SOURCES] + ["site/tombola/" + name for name in MODULES],
    cmd = " && ".join(
        ["cp $(location %s) $(RULEDIR)/site/%s" % (source, source) for source in SOURCES] +
        ["cp $(location %s) $(RULEDIR)/site/tombola/" % name for name in MODULES],
    ),
    visibility = ["//visibility:public"],
)

PLUGIN = glob(["tombola_vllm/*.py"])

# Adds the vLLM plugin to that folder, with the wheel's entry point, by which vLLM finds it.
genrule(
    name = "vllm_plugin",
    srcs = PLUGIN + ["//:pyproject.toml"],
    outs = ["site/" + source for source in PLUGIN] + ["site/tombola.dist-info/entry_points.txt"],
    cmd = """cp $$(printf '%s\\n' $(SRCS) | grep tombola_vllm/) $(RULEDIR)/site/tombola_vllm/
        sed -n '/^.project.entry-points/,/^$$/ { s/project.entry-points.//; s/"//g; p }' \\
            $(location //:pyproject.toml) >$(RULEDIR)/site/tombola.dist-info/entry_points.txt""",
)
