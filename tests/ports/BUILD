load("//tools/rules:c.bzl", "c_binary", "c_test")

LAYERS = {
    "lanes_test": [],
    "plain_lanes_test": ["TB_LANES_PLAIN"],
}

# This CPU's layer, and the plain C that CPUs without one get.
[
    c_test(
        name = name,
        srcs = ["lanes_test.c"],
        local_defines = defines,
        deps = [
            "//client:tombola",
            "//core/cpu:lanes",
            "//tests/support",
        ],
    )
    for name, defines in LAYERS.items()
]

# buildifier: disable=native-sh-test
sh_test(
    name = "setup_test",
    size = "small",
    srcs = ["setup_test.sh"],
    data = [
        "//:tools/setup",
        "//tools/toolchain:installer",
    ],
)

c_binary(
    name = "counted_draws",
    testonly = True,
    srcs = ["counted_draws.c"],
    tags = ["manual"],
    deps = [
        "//client:tombola",
        "//tests/support",
    ],
)

# tools/test-ports runs this and the next.
# buildifier: disable=native-sh-test
sh_test(
    name = "instructions_test",
    srcs = ["instructions_test.sh"],
    args = ["$(location :counted_draws)"],
    data = [":counted_draws"],
    tags = ["manual"],
)

# It reads the whole checkout, so its result is never cached.
# buildifier: disable=native-sh-test
sh_test(
    name = "dependent_test",
    size = "large",
    srcs = ["dependent_test.sh"],
    data = ["//docs:building.md"],
    tags = [
        "external",
        "local",
        "manual",
    ],
)
