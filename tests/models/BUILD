# tools/test-models runs this, with the Python that has torch and the variables that downloads need.
# buildifier: disable=native-sh-test
sh_test(
    name = "models_test",
    size = "large",
    srcs = ["//tests/python:pytest.sh"],
    data = glob(["*.py"]) + [
        "//client/llama:generate",
        "//client/python",
        "//client/python:examples",
        "//docs:python.md",
        "//server:tombolad",
        "//tests/docs:llama",
        "//tests/docs:manual.py",
        "//tests/python:conftest.py",
        "//tests/python:neighbours.py",
        "//tools/data:gpt2_to_gguf.py",
    ],
    tags = [
        "local",
        "manual",
    ],
)
