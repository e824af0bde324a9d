load("//tools/rules:c.bzl", "c_library", "c_test")

# A test adds the SDK of its choice, as with //tests/support.
c_library(
    name = "rounds",
    testonly = True,
    srcs = [
        "generate_rounds.c",
        "models.c",
        "reference_round.c",
        "rounds.c",
        "step_inputs.c",
        "step_inputs.h",
    ],
    hdrs = [
        "models.h",
        "rounds.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//core/draw",
        "//core/engine",
        "//tests/support",
    ],
)

[
    c_test(
        name = name,
        tags = ["threads"] if name == "conformance_test" else [],
        deps = [
            ":rounds",
            "//client:tombola",
            "//core/draw",
            "//tests/support",
        ],
    )
    for name in [
        "conformance_test",
        "distribution_test",
        "reasoning_test",
        "refusals_test",
        "rules_test",
    ]
]

exports_files(
    [
        "conformance_test.c",
        "refusals_test.c",
    ],
    visibility = ["//tests/cuda:__pkg__"],
)
