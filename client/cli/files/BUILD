load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "bytes",
    srcs = ["bytes.c"],
    hdrs = ["bytes.h"],
    visibility = ["//client/cli:__subpackages__"],
    deps = ["//core/base"],
)

c_library(
    name = "npy",
    srcs = ["npy.c"],
    hdrs = ["tensor.h"],
    visibility = ["//client/cli:__subpackages__"],
    deps = [
        ":bytes",
        "//core/base",
    ],
)

c_library(
    name = "logits_file",
    srcs = [
        "logits_file.c",
        "safetensors.c",
    ],
    hdrs = ["logits_file.h"],
    visibility = [
        "//client/cli:__pkg__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":bytes",
        ":npy",
        "//core/base",
        "@tombola_deps//:jansson",
    ],
)
