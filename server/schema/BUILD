load("//tools/rules:c.bzl", "c_library")
load("//tools/rules:proto.bzl", "protobuf_c_library", "schema_path")

SERVICES = [
    "health.proto",
    "reflection.proto",
]

filegroup(
    name = "services",
    srcs = SERVICES,
    visibility = ["//tests:__subpackages__"],
)

protobuf_c_library(
    name = "messages",
    srcs = SERVICES + ["outline.proto"],
    generator = "generate",
)

genrule(
    name = "embed",
    srcs = SERVICES + ["//proto:schema"],
    outs = ["descriptors.c"],
    cmd = """
        $(location @tombola_deps//:bin/protoc) %s %s \
            --include_source_info --descriptor_set_out=$@.set $(SRCS)
        {
          echo '#include "server/schema/descriptors.h"'
          echo 'const unsigned char tb_descriptors[] = {'
          od -An -v -tu1 $@.set | sed 's/[0-9][0-9]*/&,/g'
          echo '};'
          echo 'const size_t tb_descriptor_bytes = sizeof tb_descriptors;'
        } >$@
        rm $@.set""" % (
        schema_path("proto"),
        schema_path("server/schema"),
    ),
    tools = ["@tombola_deps//:bin/protoc"],
)

c_library(
    name = "schema",
    srcs = ["descriptors.c"],
    hdrs = ["descriptors.h"],
    visibility = ["//server:__pkg__"],
    deps = [":messages"],
)
