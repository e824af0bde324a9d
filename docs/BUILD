exports_files(
    ["settings.md"],
    visibility = ["//tests:__subpackages__"],
)
