load("//tools/rules:c.bzl", "c_test")

exports_files(
    [
        "README.md",
        "gpt2.npy",
        "gpt2-text.txt",
        "gpt2-vocab.json",
    ],
    visibility = [
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
)

c_test(
    name = "transformers_test",
    data = [
        "gpt2.npy",
        "stages.jsonl",
        "transformers.jsonl",
    ],
    linkopts = ["-lm"],
    deps = [
        "//client:tombola",
        "//client/cli/files:logits_file",
        "//tests/cli:fixtures",
        "@tombola_deps//:jansson",
    ],
)

c_test(
    name = "transformers_beams_test",
    data = ["transformers_beams.json"],
    deps = [
        "//client:tombola",
        "//tests/search:support",
        "@tombola_deps//:jansson",
    ],
)
