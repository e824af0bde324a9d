"""Lets Bazel's own packages load; nothing here builds these targets."""

def bzl_library(name, **_kwargs):
    native.filegroup(name = name)
