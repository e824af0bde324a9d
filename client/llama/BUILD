load("//tools/rules:c.bzl", "c_binary", "c_library")

# These need libllama, from $TOMBOLA_PEERS_PREFIX or else /usr.
c_library(
    name = "llama",
    srcs = ["tombola_llama.c"],
    hdrs = ["tombola_llama.h"],
    includes = ["."],
    tags = ["manual"],
    visibility = ["//visibility:public"],
    deps = [
        "//client:tombola",
        "@tombola_peers//:llama",
    ],
)

c_binary(
    name = "generate",
    srcs = ["generate.c"],
    tags = ["manual"],
    visibility = ["//tests:__subpackages__"],
    deps = [":llama"],
)

c_binary(
    name = "chat",
    srcs = ["chat.c"],
    tags = ["manual"],
    visibility = ["//tests:__subpackages__"],
    deps = [":llama"],
)

exports_files(
    ["json.gbnf"],
    visibility = ["//tests:__subpackages__"],
)
