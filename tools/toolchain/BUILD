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
