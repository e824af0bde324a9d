load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/rules:c.bzl", "c_binary", "c_library", "c_test")

c_library(
    name = "rows",
    testonly = True,
    srcs = ["rows.c"],
    hdrs = ["rows.h"],
    data = ["//tests/data:gpt2.npy"],
    tags = ["manual"],
    deps = [
        "//client/cli/files:logits_file",
        "//tests/support",
        "//tools/bench:llama_chain",
    ],
)

c_test(
    name = "sampler_test",
    tags = ["manual"],
    deps = [
        ":rows",
        "//client/llama",
    ],
)

c_test(
    name = "stages_test",
    tags = ["manual"],
    deps = [":rows"],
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
    tags = ["manual"],
    deps = [
        ":dry_with_breakers",
        ":rows",
    ],
)

# These need a model, so //tests/models runs them.
[
    c_binary(
        name = name,
        testonly = True,
        srcs = [name + ".c"],
        tags = ["manual"],
        visibility = ["//tests/models:__pkg__"],
        deps = [
            "//client/llama",
            "//tests/support",
            "//tools/bench:llama_chain",
            "@tombola_deps//:cmocka",
        ],
    )
    for name in ("context_test", "model_test")
]
