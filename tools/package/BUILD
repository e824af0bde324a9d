load(":static_library.bzl", "static_library")

static_library(
    name = "libtombola",
    library = "//client:tombola",
    tags = ["manual"],
)

static_library(
    name = "libtombola_grpc",
    library = "//client/served:tombola_grpc",
    tags = ["manual"],
)
