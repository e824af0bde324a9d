load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/rules:c.bzl", "c_binary", "c_test")

c_test(
    name = "sampler_test",
    data = ["//tests/data:gpt2.npy"],
    tags = ["manual"],
    deps = [
        "//client/cli/files:logits_file",
        "//client/llama",
        "//tests/support",
    ],
)

cc_library(
    name = "dry_with_breakers",
    testonly = True,
    srcs = ["dry_with_breakers.cc"],
    hdrs = ["dry_with_breakers.h"],
    linkstatic = True,
    tags = ["manual"],
    deps = [
        "//core:types",
        "@tombola_peers//:llama",
    ],
)

c_test(
    name = "dry_test",
    data = ["//tests/data:gpt2.npy"],
    tags = ["manual"],
    deps = [
        ":dry_with_breakers",
        "//client:tombola",
        "//client/cli/files:logits_file",
        "//tests/support",
    ],
)

# It needs a model, so //tests/models runs it.
c_binary(
    name = "context_test",
    testonly = True,
    srcs = ["context_test.c"],
    tags = ["manual"],
    visibility = ["//tests/models:__pkg__"],
    deps = [
        "//client/llama",
        "//tests/support",
        "@tombola_deps//:cmocka",
    ],
)
