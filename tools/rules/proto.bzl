"""C code from .proto files."""

load(":c.bzl", "c_library")

def schema_path(package):
    """protoc's flag to look in a package, wherever this repository lies in the workspace."""
    return "--proto_path=" + "/".join([part for part in (Label("//:BUILD").workspace_root, package) if part])

def protobuf_c_library(name, srcs, generator, **kwargs):
    """The messages of `srcs`, which import one another by their paths in this package.

    Args:
      name: the library.
      srcs: .proto files.
      generator: the name of the target that writes the C files.
      **kwargs: as for cc_library.
    """
    sources = [source.replace(".proto", ".pb-c.c") for source in srcs]
    headers = [source.replace(".proto", ".pb-c.h") for source in srcs]
    native.genrule(
        name = generator,
        srcs = srcs,
        outs = sources + headers,
        cmd = "$(location @tombola_deps//:bin/protoc) --plugin=$(location @tombola_deps//:bin/protoc-gen-c) " +
              schema_path(native.package_name()) + " --c_out=$(RULEDIR) $(SRCS)",
        tools = ["@tombola_deps//:bin/protoc", "@tombola_deps//:bin/protoc-gen-c"],
    )
    c_library(name = name, srcs = sources, hdrs = headers, deps = ["@tombola_deps//:protobuf_c"], **kwargs)
