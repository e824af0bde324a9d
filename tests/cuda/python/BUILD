load("//tools/rules:c.bzl", "c_binary")

# The Python extension over the stand-in.
c_binary(
    name = "_native.abi3.so",
    testonly = True,
    srcs = ["worker_calls.c"],
    linkshared = True,
    deps = [
        "//tests/cuda:stand_in",
        "//tests/cuda/runtime:headers",
    ] + [
        # After the stand-in, which then takes the place of CUDA in the link.
        "//client/python:binding",
        "//core:types",
    ],
)

# For the vLLM plugin's tests, which take its Worker from test_device.py.
filegroup(
    name = "stand_in",
    testonly = True,
    srcs = [
        "conftest.py",
        "test_device.py",
        ":_native.abi3.so",
        "//tests/python:producers.py",
    ],
    visibility = ["//tests/vllm:__pkg__"],
)

# buildifier: disable=native-sh-test
sh_test(
    name = "python_test",
    size = "small",
    timeout = "moderate",
    srcs = ["//tests/python:pytest.sh"],
    args = [
        "$(location @tombola_deps//:bin/python3)",
        "tests/cuda/python",
    ],
    data = [
        "conftest.py",
        "test_device.py",
        ":_native.abi3.so",
        "//client/python",
        "//tests/python:producers.py",
        "@tombola_deps//:bin/python3",
    ],
)
