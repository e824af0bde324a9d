ADAPTER_DATA = glob(["*.py"]) + [
    "//client/python",
    "//docs:transformers.md",
    "//server:tombolad",
    "//tests/python:conftest.py",
]

# tools/test-models runs these, with the Python that has torch and the variables that downloads need.
# buildifier: disable=native-sh-test
sh_test(
    name = "models_test",
    size = "large",
    srcs = ["//tests/python:pytest.sh"],
    data = ADAPTER_DATA + [
        "//client/llama:chat",
        "//client/llama:generate",
        "//client/llama:json.gbnf",
        "//client/python:examples",
        "//docs:llama-cpp.md",
        "//docs:reasoning.md",
        "//docs:retrieval.md",
        "//docs:rollouts.md",
        "//tests/docs:llama",
        "//tests/docs:manual.py",
        "//tests/examples/0.1.0:generate",
        "//tests/examples/0.1.0:texts",
        "//tests/llama:context_test",
        "//tests/llama:model_test",
        "//tests/python:neighbours.py",
        "//tools/data:to_gguf.py",
    ],
    tags = [
        "local",
        "manual",
    ],
)

# buildifier: disable=native-sh-test
sh_test(
    name = "newest_transformers_test",
    size = "large",
    srcs = ["newest_transformers.sh"],
    data = ADAPTER_DATA + ["//tests/python:pytest.sh"],
    tags = [
        "local",
        "manual",
    ],
)
