load("//tools/rules:c.bzl", "c_test")

c_test(
    name = "sampler_test",
    data = ["//tests/data:gpt2.npy"],
    tags = ["manual"],
    deps = [
        "//client/cli/files:logits_file",
        "//client/llama",
        "//tests/support",
    ],
)
