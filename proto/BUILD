load("//tools/rules:c.bzl", "c_library")

package(default_visibility = [
    "//client:__subpackages__",
    "//server:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

filegroup(
    name = "schema",
    srcs = [
        "tombola/v1/service.proto",
        "tombola/v1/settings.proto",
        "tombola/v1/trie.proto",
    ],
)

GENERATED_SOURCES = [
    "tombola/v1/service.pb-c.c",
    "tombola/v1/settings.pb-c.c",
    "tombola/v1/trie.pb-c.c",
]

GENERATED_HEADERS = [
    "tombola/v1/service.pb-c.h",
    "tombola/v1/settings.pb-c.h",
    "tombola/v1/trie.pb-c.h",
]

genrule(
    name = "generate",
    srcs = [":schema"],
    outs = GENERATED_SOURCES + GENERATED_HEADERS,
    cmd = "$(location @deps//:bin/protoc) --plugin=$(location @deps//:bin/protoc-gen-c) " +
          "--proto_path=proto --c_out=$(RULEDIR) $(SRCS)",
    tools = [
        "@deps//:bin/protoc",
        "@deps//:bin/protoc-gen-c",
    ],
)

c_library(
    name = "messages",
    srcs = GENERATED_SOURCES,
    hdrs = GENERATED_HEADERS,
    includes = ["."],
    deps = ["@deps//:protobuf_c"],
)

c_library(
    name = "proto",
    srcs = [
        "address.c",
        "message.c",
        "pack.c",
        "placement.c",
        "request_pack.c",
        "request_unpack.c",
        "response_pack.c",
        "response_unpack.c",
        "rpc.c",
        "settings.c",
        "side_socket.c",
        "trie_info.c",
        "unpack.c",
    ],
    hdrs = [
        "address.h",
        "message.h",
        "placement.h",
        "request.h",
        "response.h",
        "rpc.h",
        "settings.h",
        "side_socket.h",
        "trie_info.h",
    ],
    deps = [
        ":messages",
        "//core:types",
        "//core/base",
        "//core/engine",
        "//core/settings",
        "@deps//:grpc",
        "@deps//:protobuf_c",
    ],
)

c_library(
    name = "secrets",
    srcs = ["secrets.c"],
    hdrs = ["secrets.h"],
    deps = [
        "//core/base",
        "@deps//:crypto",
    ],
)

c_library(
    name = "tuning",
    srcs = ["tuning.c"],
    hdrs = ["tuning.h"],
    deps = ["@deps//:crypto"],
)
