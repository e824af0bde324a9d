load("//tools/rules:c.bzl", "c_library")

SERVICES = [
    "health.proto",
    "reflection.proto",
]

SCHEMAS = SERVICES + ["outline.proto"]

GENERATED_SOURCES = [name.replace(".proto", ".pb-c.c") for name in SCHEMAS]

GENERATED_HEADERS = [name.replace(".proto", ".pb-c.h") for name in SCHEMAS]

filegroup(
    name = "services",
    srcs = SERVICES,
    visibility = ["//tests:__subpackages__"],
)

genrule(
    name = "generate",
    srcs = SCHEMAS,
    outs = GENERATED_SOURCES + GENERATED_HEADERS,
    cmd = "$(location @deps//:bin/protoc) --plugin=$(location @deps//:bin/protoc-gen-c) " +
          "--c_out=$(GENDIR) $(SRCS)",
    tools = [
        "@deps//:bin/protoc",
        "@deps//:bin/protoc-gen-c",
    ],
)

genrule(
    name = "embed",
    srcs = SERVICES + ["//proto:schema"],
    outs = ["descriptors.c"],
    cmd = """
        $(location @deps//:bin/protoc) --proto_path=proto --proto_path=server/schema \
            --include_source_info --descriptor_set_out=$@.set $(SRCS)
        {
          echo '#include "server/schema/descriptors.h"'
          echo 'const unsigned char tb_descriptors[] = {'
          od -An -v -tu1 $@.set | sed 's/[0-9][0-9]*/&,/g'
          echo '};'
          echo 'const size_t tb_descriptor_bytes = sizeof tb_descriptors;'
        } >$@
        rm $@.set""",
    tools = ["@deps//:bin/protoc"],
)

c_library(
    name = "schema",
    srcs = GENERATED_SOURCES + ["descriptors.c"],
    hdrs = GENERATED_HEADERS + ["descriptors.h"],
    visibility = ["//server:__pkg__"],
    deps = ["@deps//:protobuf_c"],
)
