filegroup(
    name = "installer",
    srcs = [
        "build.spec",
        "debian.packages",
        "install",
    ],
    visibility = ["//tests/ports:__pkg__"],
)
