load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "text",
    srcs = [
        "encoding.c",
        "spelling.c",
        "spelling.h",
        "tokenizer.c",
        "utf8.c",
    ],
    hdrs = [
        "encoding.h",
        "tokenizer.h",
        "utf8.h",
    ],
    visibility = [
        "//client/cli:__subpackages__",
        "//tests/cli:__pkg__",
    ],
    deps = [
        "//client/cli/files:bytes",
        "//core/base",
        "@tombola_deps//:jansson",
    ],
)
