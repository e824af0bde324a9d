load("@rules_cc//cc:defs.bzl", "cc_library")
load(":prefix.bzl", "LIBRARY_SEARCH")

package(default_visibility = ["//visibility:public"])

exports_files(glob(["bin/*"]))

# Those that are installed. A test that needs another is skipped.
filegroup(
    name = "test_programs",
    srcs = glob([
        "bin/grpcurl*",
        "bin/prom*",
    ]),
)

[
    cc_library(
        name = name,
        hdrs = glob([headers]),
        includes = ["include"],
        linkopts = LIBRARY_SEARCH + libraries,
    )
    for name, headers, libraries in [
        (
            "cmocka",
            "include/cmocka*.h",
            ["-lcmocka"],
        ),
        (
            "crypto",
            "include/openssl/*.h",
            ["-lcrypto"],
        ),
        (
            "dlpack",
            "include/dlpack/*.h",
            [],
        ),
        (
            "grpc",
            "include/grpc/**/*.h",
            [
                "-lgrpc",
                "-lgpr",
            ],
        ),
        (
            "jansson",
            "include/jansson*.h",
            ["-ljansson"],
        ),
        (
            "microhttpd",
            "include/microhttpd.h",
            ["-lmicrohttpd"],
        ),
        (
            "protobuf_c",
            "include/protobuf-c/*.h",
            ["-lprotobuf-c"],
        ),
        (
            "xxhash",
            "include/xxhash.h",
            [],
        ),
    ]
]

# Headers alone. Those of any version serve for the stable ABI.
cc_library(
    name = "python",
    hdrs = glob(["include/python3.*/**/*.h"]),
    includes = [header.rpartition("/")[0] for header in glob(["include/python3.*/Python.h"])[:1]],
)
