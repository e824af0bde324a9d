load("//tools/rules:c.bzl", "c_binary", "c_library", "c_test")

c_library(
    name = "targets",
    testonly = True,
    srcs = [
        "files.c",
        "messages.c",
        "targets.c",
        "texts.c",
        "tries.c",
    ],
    hdrs = ["targets.h"],
    linkopts = ["-Wl,--wrap=getaddrinfo"],
    deps = [
        "//client:tombola",
        "//client/cli/catalog",
        "//client/cli/files:logits_file",
        "//core/trie",
        "//tests/server:in_process",
        "@tombola_deps//:xxhash",
    ],
)

c_test(
    name = "fuzz_test",
    deps = [":targets"],
)

# It needs clang; tools/fuzz builds and runs it.
c_binary(
    name = "fuzzer",
    testonly = True,
    srcs = ["fuzzer.c"],
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [":targets"],
)
