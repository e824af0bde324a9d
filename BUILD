exports_files(
    [
        "CHANGELOG.md",
        "CONTRIBUTING.md",
        "README.md",
        "tools/setup",
    ],
    visibility = ["//tests:__subpackages__"],
)

exports_files(
    ["pyproject.toml"],
    visibility = ["//client/python:__pkg__"],
)

# The command line looks for the server beside its own executable, so these are copies, not links.
genrule(
    name = "programs",
    srcs = [
        "//client/cli:tombola",
        "//server:tombolad",
    ],
    outs = [
        "bin/tombola",
        "bin/tombolad",
    ],
    cmd = "cp $(SRCS) $(RULEDIR)/bin/",
    visibility = ["//visibility:public"],
)
