exports_files(
    ["to_gguf.py"],
    visibility = ["//tests:__subpackages__"],
)
