exports_files(
    ["server.md", "settings.md"],
    visibility = ["//tests:__subpackages__"],
)
