load("//tools/rules:c.bzl", "c_test")

DEPS = [
    "//client:tombola",
    "//core/base",
    "//core/draw",
    "//core/engine",
    "//core/sequence",
    "//core/settings",
    "//tests/support",
]

[
    c_test(
        name = name,
        deps = DEPS,
    )
    for name in [
        "base/arena_test",
        "base/id_map_test",
        "base/id_order_test",
        "base/sort_test",
        "conformance_test",
        "cpu/scan_test",
        "draw/arithmetic_test",
        "draw/chain_test",
        "draw/distribution_test",
        "draw/logprobs_test",
        "draw/noise_test",
        "draw/pinned_test",
        "engine/rollouts_test",
        "engine/inputs_test",
        "engine/limits_test",
        "engine/partial_test",
        "engine/rows_test",
        "engine/shards_test",
        "known_faults_test",
        "sequence/dry_test",
        "sequence/growth_test",
        "sequence/model_test",
        "sequence/patterns_test",
        "sequence/sequence_test",
        "settings/settings_test",
    ]
]

[
    c_test(
        name = name,
        tags = ["threads"],
        deps = DEPS,
    )
    for name in [
        "engine/batch_test",
        "engine/cancellation_test",
        "engine/float_mode_test",
    ]
]

c_test(
    name = "settings/docs_test",
    data = ["//docs:settings.md"],
    deps = DEPS,
)

exports_files(
    [
        "conformance_test.c",
        "engine/inputs_test.c",
        "engine/partial_test.c",
        "engine/rollouts_test.c",
        "engine/shards_test.c",
        "known_faults_test.c",
        "sequence/model_test.c",
    ],
    visibility = ["//tests/cuda:__pkg__"],
)
