load("//tools/rules:c.bzl", "c_library", "c_test")

c_library(
    name = "fleet",
    testonly = True,
    srcs = ["fleet.c"],
    hdrs = ["fleet.h"],
    deps = [
        "//tests/server:fixture",
        "//tests/support",
    ],
)

c_test(
    name = "moving_test",
    tags = ["threads"],
    deps = [":fleet"],
)

c_test(
    name = "endpoints_test",
    linkopts = ["-Wl,--wrap=getaddrinfo"],
    tags = ["threads"],
    deps = [":fleet"],
)

# gRPC moves a client's bytes on its own threads, or after tb_tune_process on the caller's.
[
    c_test(
        name = prefix + "mishaps_test",
        srcs = ["mishaps_test.c"],
        args = mode,
        tags = ["threads"],
        deps = [":fleet"],
    )
    for prefix, mode in [
        ("", []),
        (
            "tuned_",
            ["tuned"],
        ),
    ]
]
