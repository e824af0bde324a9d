load("//tools/rules:c.bzl", "c_test")

c_test(
    name = "conformance_test",
    deps = [
        "//client:tombola",
        "//tests/support",
    ],
)
