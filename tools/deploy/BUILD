exports_files(
    [
        "Dockerfile",
        "kubernetes.yaml",
    ],
    visibility = ["//tests:__subpackages__"],
)
