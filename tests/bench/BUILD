# buildifier: disable=native-sh-test
sh_test(
    name = "survey_test",
    size = "small",
    timeout = "moderate",
    srcs = ["//tests/python:pytest.sh"],
    args = [
        "$(location @tombola_deps//:bin/python3)",
        "tests/bench",
    ],
    data = [
        "conftest.py",
        "survey_test.py",
        "//client/python",
        "//tools/bench:scripts",
        "//tools/bench/survey:libstopwatch.so",
        "@tombola_deps//:bin/python3",
    ],
)
