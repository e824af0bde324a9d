load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "heap",
    testonly = True,
    srcs = ["heap.c"],
    hdrs = ["heap.h"],
    linkopts = ["-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free"],
    visibility = ["//tests:__subpackages__"],
    alwayslink = True,
)
