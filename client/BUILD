load("//tools/rules:c.bzl", "c_binary", "c_library")

exports_files(
    ["sdk/exports.lds"],
    visibility = ["//client:__subpackages__"],
)

exports_files(
    glob(["include/tombola/*.h"]),
    visibility = ["//tests:__subpackages__"],
)

c_library(
    name = "headers",
    hdrs = glob(["include/tombola/*.h"]),
    includes = ["include"],
    visibility = ["//visibility:public"],
    deps = ["//core:types"],
)

# All of the SDK but tb_open_served, which each of the two libraries supplies.
c_library(
    name = "sdk",
    srcs = [
        "sdk/buffers.c",
        "sdk/callbacks.h",
        "sdk/draft_length.c",
        "sdk/draft_length.h",
        "sdk/embedded.c",
        "sdk/handle.c",
        "sdk/lazy_mask.c",
        "sdk/owned_results.c",
        "sdk/results.c",
        "sdk/results.h",
        "sdk/round_masks.c",
        "sdk/round_masks.h",
        "sdk/round_steps.c",
        "sdk/shards.c",
        "sdk/shards.h",
        "sdk/shortcuts.c",
        "sdk/speculate.c",
        "sdk/speculation_plan.c",
        "sdk/speculation_plan.h",
        "sdk/tries.c",
    ],
    hdrs = [
        "sdk/buffers.h",
        "sdk/owned_results.h",
        "sdk/result_arrays.h",
        "sdk/round_steps.h",
        "sdk/transport.h",
        "sdk/trie_calls.h",
    ],
    visibility = ["//client:__subpackages__"],
    deps = [
        ":headers",
        "//core/base",
        "//core/cuda/device",
        "//core/engine",
        "//core/settings",
        "//core/trie",
    ],
    alwayslink = True,
)

c_library(
    name = "tombola",
    srcs = ["sdk/unserved.c"],
    visibility = ["//visibility:public"],
    deps = [
        ":headers",
        ":sdk",
        "//core/base",
    ],
    alwayslink = True,
)

c_binary(
    name = "libtombola.so",
    linkopts = [
        "-Wl,--version-script=$(location sdk/exports.lds)",
        "-Wl,-soname,libtombola.so",
    ],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [
        "sdk/exports.lds",
        ":tombola",
    ],
)

filegroup(
    name = "public_headers",
    srcs = glob(["include/tombola/*.h"]),
    visibility = ["//tests:__subpackages__"],
)
