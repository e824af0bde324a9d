load("@rules_cc//cc:defs.bzl", "cc_library")
load(":prefix.bzl", "LIBRARY_SEARCH")

cc_library(
    name = "llama",
    hdrs = glob(["include/*.h"]),
    includes = ["include"],
    linkopts = LIBRARY_SEARCH + ["-lllama"],
    visibility = ["//visibility:public"],
)
