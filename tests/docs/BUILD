load("//tools/rules:c.bzl", "c_binary", "c_library", "c_test")

# How many blocks of C each page has. Its nth becomes PAGE_n.inc.
C_BLOCKS = {
    "README": 1,
    "cuda": 3,
    "llama-cpp": 1,
    "protocol": 1,
    "regions": 1,
    "replicas": 1,
    "shards": 1,
    "speculation": 1,
    "tries": 1,
}

[
    genrule(
        name = "%s_%d" % (page, n),
        srcs = ["//:README.md" if page == "README" else "//docs:%s.md" % page],
        outs = ["%s_%d.inc" % (page, n)],
        cmd = "awk '/^```/ { on = $$0 == \"```c\" && ++n == %d; next } on' $< >$@" % n,
    )
    for page, count in C_BLOCKS.items()
    for n in range(
        1,
        count + 1,
    )
]

filegroup(
    name = "generate",
    srcs = [
        "%s_%d.inc" % (page, n)
        for page, count in C_BLOCKS.items()
        for n in range(
            1,
            count + 1,
        )
    ],
)

c_library(
    name = "blocks",
    textual_hdrs = [":generate"],
)

c_test(
    name = "sdk_test",
    deps = [
        ":blocks",
        "//tests/server:fixture",
        "//tests/support",
    ],
)

c_test(
    name = "cuda_test",
    deps = [
        ":blocks",
        "//client:tombola",
        "//tests/cuda:gpu",
        "//tests/cuda:stand_in",
    ],
)

c_binary(
    name = "llama",
    srcs = ["llama.c"],
    tags = ["manual"],
    visibility = ["//tests/models:__pkg__"],
    deps = [
        ":blocks",
        "//client/llama",
    ],
)

filegroup(
    name = "python_sources",
    srcs = glob(["*.py"]),
    visibility = ["//tests/install:__pkg__"],
)

exports_files(
    ["manual.py"],
    visibility = ["//tests:__subpackages__"],
)

# buildifier: disable=native-sh-test
sh_test(
    name = "pages_test",
    size = "small",
    timeout = "moderate",
    srcs = ["//tests/python:pytest.sh"],
    args = [
        "$(location @tombola_deps//:bin/python3)",
        "tests/docs",
    ],
    data = glob([
        "*.c",
        "*.py",
    ]) + [
        "//:CHANGELOG.md",
        "//:CONTRIBUTING.md",
        "//:README.md",
        "//:programs",
        "//client/python",
        "//docs:pages",
        "//tests/data:README.md",
        "//tests/data:gpt2.npy",
        "//tests/data:gpt2-vocab.json",
        "//tools/package:share.files",
        "@tombola_deps//:bin/openssl",
        "@tombola_deps//:bin/python3",
        "@tombola_deps//:test_programs",
    ],
)
