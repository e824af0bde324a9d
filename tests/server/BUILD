load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "daemon",
    srcs = ["daemon.c"],
    hdrs = ["daemon.h"],
    visibility = [
        "//tests:__subpackages__",
        "//tools/bench:__subpackages__",
    ],
)
