# Marks the package for the .bzl files beside it.
