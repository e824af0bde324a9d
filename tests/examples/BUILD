load("//tools/rules:c.bzl", "c_test")

c_test(
    name = "examples_test",
    data = [
        "//client/examples:continuous_batching",
        "//client/examples:decode_loop",
        "//client/examples:ranked_items",
        "//client/examples:served_pipeline",
        "//client/examples:smallest",
        "//client/examples:speculative_loop",
    ],
    tags = ["threads"],
    deps = ["//tests/cli:programs"],
)
