load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "catalog",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = [
            "catalog_file.h",
            "items.h",
            "lines.h",
            "reader.h",
            "words.h",
        ],
    ),
    hdrs = [
        "catalog_file.h",
        "items.h",
        "lines.h",
        "reader.h",
        "words.h",
    ],
    visibility = [
        "//client/cli:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//client/cli/files:bytes",
        "//client/cli/files:npy",
        "//client/cli/text",
        "//core:types",
        "//core/base",
        "@tombola_deps//:jansson",
    ],
)
