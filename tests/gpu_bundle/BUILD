load("//tools/rules:c.bzl", "c_binary")

c_binary(
    name = "stand_in_time_gpu",
    testonly = True,
    srcs = ["floor_stand_in.c"],
    deps = [
        "//tests/cuda:stand_in",
        "//tests/cuda/device:slow_copy_stand_in",
        "//tests/cuda/runtime",
        "//tools/gpu:floor",
        "//tools/gpu:timing",
    ],
)

PARTS = [
    "//tools/gpu:run",
    ":stand_in_time_gpu",
    "//tests/cuda/device:device_test",
]

# buildifier: disable=native-sh-test
sh_test(
    name = "run_test",
    size = "small",
    timeout = "moderate",
    srcs = ["run_test.sh"],
    args = ["$(location %s)" % part for part in PARTS],
    data = PARTS,
)
