exports_files(
    [
        "conftest.py",
        "neighbours.py",
        "producers.py",
        "pytest.sh",
    ],
    visibility = ["//tests:__subpackages__"],
)

# buildifier: disable=native-sh-test
sh_test(
    name = "python_test",
    size = "small",
    timeout = "moderate",
    srcs = ["pytest.sh"],
    args = [
        "$(location @tombola_deps//:bin/python3)",
        "tests/python",
    ],
    data = glob(["*.py"]) + [
        "//:programs",
        "//client:public_headers",
        "//client/python",
        "//client/python:native_sources",
        "//core:public_headers",
        "//server:tombolad",
        "//tests/data:gpt2.npy",
        "@tombola_deps//:bin/openssl",
        "@tombola_deps//:bin/python3",
    ],
    tags = ["threads"],
)
