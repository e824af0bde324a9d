exports_files(
    ["gpt2_to_gguf.py"],
    visibility = ["//tests:__subpackages__"],
)
