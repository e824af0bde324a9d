# tools/test-install makes the packages, and runs this.
# buildifier: disable=native-sh-test
sh_test(
    name = "install_test",
    size = "small",
    timeout = "long",
    srcs = ["pytest.sh"],
    data = glob([
        "*.c",
        "*.cc",
        "*.py",
        "*.txt",
    ]) + [
        "//docs:pages",
        "//tests/data:gpt2.npy",
        "//tests/docs:python_sources",
        "//tests/python:neighbours.py",
        "//tools/deploy:Dockerfile",
        "//tools/deploy:kubernetes.yaml",
    ],
    tags = [
        "external",
        "local",
        "manual",
    ],
)
