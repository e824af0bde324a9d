# tools/test-models runs this, with the Python that has torch and the variables that downloads need.
# buildifier: disable=native-sh-test
sh_test(
    name = "models_test",
    size = "large",
    srcs = ["//tests/python:pytest.sh"],
    data = glob(["*.py"]) + [
        "//client/python",
        "//client/python:examples",
        "//server:tombolad",
        "//tests/python:conftest.py",
        "//tests/python:neighbours.py",
    ],
    tags = [
        "local",
        "manual",
    ],
)
