load("//tools/rules:c.bzl", "c_library", "c_test")

c_library(
    name = "wire",
    testonly = True,
    srcs = ["wire.c"],
    hdrs = ["wire.h"],
    visibility = ["//tests/server:__pkg__"],
    deps = [
        "//proto",
        "//tests/support",
    ],
)

c_library(
    name = "scenario",
    testonly = True,
    srcs = ["scenario.c"],
    hdrs = ["scenario.h"],
    visibility = ["//tests/server:__pkg__"],
    deps = [
        "//core/base",
        "//core/engine",
        "//tests/support",
    ],
)

c_test(
    name = "schema_test",
    deps = [
        ":wire",
        "//core/settings",
        "//proto",
    ],
)

c_test(
    name = "request_test",
    deps = [
        ":wire",
        "//proto",
    ],
)

c_test(
    name = "round_trip_test",
    deps = [
        ":scenario",
        ":wire",
        "//core/engine",
        "//proto",
    ],
)
