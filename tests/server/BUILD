load("//tools/rules:c.bzl", "c_library", "c_test")

c_library(
    name = "daemon",
    srcs = ["daemon.c"],
    hdrs = ["daemon.h"],
    visibility = [
        "//tests:__subpackages__",
        "//tools/bench:__subpackages__",
    ],
)

c_library(
    name = "fixture",
    testonly = True,
    srcs = ["fixture.c"],
    hdrs = ["fixture.h"],
    data = ["//server:tombolad"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":daemon",
        "//client/served:tombola_grpc",
        "//proto:tuning",
        "//tests/proto:wire",
    ],
)

# gRPC moves a client's bytes on its own threads, or after tb_tune_process on the caller's.
CLIENT_MODES = {
    "": [],
    "tuned_": ["tuned"],
}

[
    c_test(
        name = prefix + "parity_test",
        srcs = ["parity_test.c"],
        args = mode,
        tags = ["threads"],
        deps = [
            ":fixture",
            "//tests/proto:scenario",
        ],
    )
    for prefix, mode in CLIENT_MODES.items() + [(
        "shm_",
        ["shm"],
    )]
]

[
    c_test(
        name = prefix + "client_test",
        srcs = ["client_test.c"],
        args = ["$(location @deps//:bin/python3)"] + mode,
        data = [
            "impostor.py",
            "@deps//:bin/python3",
        ],
        tags = ["threads"],
        deps = [":fixture"],
    )
    for prefix, mode in CLIENT_MODES.items()
]

c_test(
    name = "tombolad_test",
    tags = ["threads"],
    deps = [":fixture"],
)

c_test(
    name = "calls_test",
    tags = ["threads"],
    deps = [
        ":fixture",
        "//client/served:stream",
        "//server",
    ],
)

PYTHON_TOOLS = [
    "@deps//:bin/protoc",
    "@deps//:bin/grpc_python_plugin",
    "@deps//:bin/python3",
]

# buildifier: disable=native-sh-test
sh_test(
    name = "stock_client_test",
    size = "small",
    timeout = "moderate",
    srcs = ["stock_client_test.sh"],
    args = ["$(location %s)" % tool for tool in PYTHON_TOOLS],
    data = PYTHON_TOOLS + [
        "stock_client_test.py",
        "//proto:schema",
        "//server:tombolad",
    ],
    tags = ["threads"],
)

LIBRARIES = [
    "//client:libtombola.so",
    "//client/served:libtombola_grpc.so",
]

# buildifier: disable=native-sh-test
sh_test(
    name = "exports_test",
    size = "small",
    srcs = ["exports_test.sh"],
    args = ["$(location %s)" % library for library in LIBRARIES],
    data = LIBRARIES,
)
