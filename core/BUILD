load("//tools/rules:c.bzl", "c_library")

exports_files(
    ["include/tombola/types.h"],
    visibility = ["//tests:__subpackages__"],
)

c_library(
    name = "types",
    hdrs = ["include/tombola/types.h"],
    includes = ["include"],
    visibility = ["//visibility:public"],
)
