# Marks the package for cuda_test.bzl.
