load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "types",
    hdrs = ["include/tombola/types.h"],
    includes = ["include"],
    visibility = ["//visibility:public"],
)
