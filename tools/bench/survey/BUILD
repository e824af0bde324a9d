load("//tools/rules:c.bzl", "c_binary")

c_binary(
    name = "libstopwatch.so",
    srcs = ["stopwatch.c"],
    linkshared = True,
    deps = [
        "//client/python:binding_headers",
        "//client/served:tombola_grpc",
        "//core/cpu",
        "//tools/bench:workload",
    ],
)
