load("//tools/rules:c.bzl", "c_binary", "c_library", "c_test")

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

c_library(
    name = "in_process",
    testonly = True,
    srcs = ["in_process.c"],
    hdrs = ["in_process.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//server",
        "//tests/proto:scenario",
        "//tests/proto:wire",
    ],
)

c_test(
    name = "allocation_test",
    deps = [
        ":in_process",
        "//client:tombola",
        "//tests/support/heap",
    ],
)

c_test(
    name = "estimate_test",
    deps = [
        "//client:tombola",
        "//server",
        "//tests/support",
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
        args = ["$(location @tombola_deps//:bin/python3)"] + mode,
        data = [
            "impostor.py",
            "@tombola_deps//:bin/python3",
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
    name = "wildcard_test",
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

c_test(
    name = "few_threads_test",
    linkopts = ["-Wl,--wrap=pthread_create"],
    linkstatic = True,
    tags = ["threads"],
    deps = [
        ":fixture",
        "//server",
    ],
)

PYTHON_TOOLS = [
    "@tombola_deps//:bin/protoc",
    "@tombola_deps//:bin/grpc_python_plugin",
    "@tombola_deps//:bin/python3",
]

c_binary(
    name = "tls_client",
    testonly = True,
    srcs = ["tls_client.c"],
    deps = [
        "//client/served:tombola_grpc",
        "@tombola_deps//:crypto",
    ],
)

# Each suite, and what it needs besides the server and the stubs.
PYTHON_SUITES = {
    "access_test": [
        ":tls_client",
        "//:programs",
        "//tests/trie:version1.trie",
        "@tombola_deps//:bin/openssl",
        "@tombola_deps//:test_programs",
    ],
    "fairness_test": ["//:programs"],
    "faults_test": [],
    "limits_test": [],
    "load_test": [
        "loader.py",
        "//:programs",
        "//tests/data:gpt2.npy",
        "//tests/trie:version1.trie",
    ],
    "operation_test": [
        "//docs:server.md",
        "@tombola_deps//:test_programs",
    ],
    "overload": ["//:programs"],
    "rolling_test": [
        "loader.py",
        "//:programs",
        "//docs:replicas.md",
    ],
    "stock_client_test": ["//tests/trie:version1.trie"],
}

[
    # buildifier: disable=native-sh-test
    sh_test(
        name = name,
        size = "small",
        timeout = "moderate",
        srcs = ["with_stubs.sh"],
        args = ["$(location %s)" % file for file in [name + ".py"] + PYTHON_TOOLS],
        data = PYTHON_TOOLS + data + [
            "harness.py",
            name + ".py",
            "//proto:schema",
            "//server:tombolad",
            "//server/schema:services",
        ],
        # `overload` is a benchmark, for `bazel run`.
        tags = ["threads"] if name.endswith("_test") else ["manual"],
    )
    for name, data in PYTHON_SUITES.items()
]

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

c_test(
    name = "speculation_test",
    tags = ["threads"],
    deps = [
        ":fixture",
        "//tests/core/speculation:rounds",
        "//tests/cuda:stand_in",
        "//tests/cuda/runtime:headers",
    ],
)
