filegroup(
    name = "installer",
    srcs = [
        "build.spec",
        "checks.packages",
        "debian.packages",
        "install",
        "missing",
    ],
    visibility = ["//tests/ports:__pkg__"],
)

exports_files(
    ["vllm.env"],
    visibility = ["//tests/vllm:__pkg__"],
)
