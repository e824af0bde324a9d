exports_files(
    ["replicas.md", "server.md", "settings.md"],
    visibility = ["//tests:__subpackages__"],
)
