load("//tools/rules:c.bzl", "c_binary")

package(default_visibility = [
    "//tests/bench:__pkg__",
    "//tools/bench:__pkg__",
])

filegroup(
    name = "scripts",
    srcs = glob(["*.py"]),
)

c_binary(
    name = "libstopwatch.so",
    srcs = ["stopwatch.c"],
    linkshared = True,
    deps = [
        "//client/python:binding_headers",
        "//client/served:tombola_grpc",
        "//core/cpu",
        "//tools/bench:measure",
    ],
)
