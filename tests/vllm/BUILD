SUITES = [
    "cpu_runner",
    "gpu_runner",
    "server",
    "upstream",
]

# buildifier: disable=native-sh-test
[sh_test(
    name = suite + "_test",
    size = "large",
    srcs = ["run.sh"],
    args = [suite],
    data = glob(["*.py"]) + [
        "upstream.txt",
        "//client/python",
        "//client/python:vllm_plugin",
        "//docs:vllm.md",
        "//server:tombolad",
        "//tests/cuda/python:stand_in",
        "//tests/docs:manual.py",
        "//tools/toolchain:vllm.env",
    ],
    tags = [
        "local",
        "manual",
    ],
) for suite in SUITES]

# tools/test-vllm runs these, with the vLLM that it builds.
test_suite(
    name = "vllm_tests",
    tags = ["manual"],
    tests = [suite + "_test" for suite in SUITES],
)
