workspace(name = "tombola")

# Bazel's own tools load these three. Local forwards to the native rules keep the build offline.
local_repository(
    name = "rules_cc",
    path = "tools/rules/shims/rules_cc",
)

local_repository(
    name = "rules_python",
    path = "tools/rules/shims/rules_python",
)

local_repository(
    name = "bazel_skylib",
    path = "tools/rules/shims/bazel_skylib",
)

load("//tools/rules:cuda_toolkit.bzl", "cuda_toolkit")
load("//tools/rules:dependencies.bzl", "tombola_dependencies")

tombola_dependencies()

cuda_toolkit(name = "cuda")
