load("//tools/rules:c.bzl", "c_library")

exports_files(
    glob(["include/tombola/*.h"]),
    visibility = ["//tests:__subpackages__"],
)

c_library(
    name = "types",
    hdrs = glob(["include/tombola/*.h"]),
    includes = ["include"],
    visibility = ["//visibility:public"],
)

filegroup(
    name = "public_headers",
    srcs = glob(["include/tombola/*.h"]),
    visibility = ["//tests:__subpackages__"],
)
