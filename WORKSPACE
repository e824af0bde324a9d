workspace(name = "tombola")

load("//tools/rules:dependencies.bzl", "tombola_dependencies")

tombola_dependencies()
