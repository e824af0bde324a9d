exports_files(
    [
        "python.md",
        "replicas.md",
        "server.md",
        "settings.md",
    ],
    visibility = ["//tests:__subpackages__"],
)
