"""Exposes installed libraries and programs as Bazel repositories."""

load(":cuda_toolkit.bzl", "cuda_toolkit")
load(":stand_ins.bzl", "is_debian_bazel", "stand_ins")

def _prefix_repository_impl(ctx):
    prefix = ctx.os.environ.get(ctx.attr.variable, "/usr")
    for path in ctx.attr.paths:
        installed = ctx.path(prefix + "/" + path)
        if installed.exists:
            ctx.symlink(installed, path)
    search = [] if prefix == "/usr" else ["-L%s/lib" % prefix, "-Wl,-rpath,%s/lib" % prefix]
    ctx.file("prefix.bzl", "LIBRARY_SEARCH = %r\nDEBIAN_BAZEL = %r\n" % (search, is_debian_bazel()))
    ctx.symlink(ctx.attr.build_file, "BUILD")

_prefix_repository = repository_rule(
    implementation = _prefix_repository_impl,
    attrs = {
        "build_file": attr.label(allow_single_file = True),
        "paths": attr.string_list(doc = "What to expose, relative to the prefix."),
        "variable": attr.string(doc = "The environment variable that names the prefix."),
    },
    environ = ["TOMBOLA_PREFIX", "TOMBOLA_PEERS_PREFIX"],
    local = True,
)

# buildifier: disable=unnamed-macro
def tombola_dependencies():
    """Declares every repository that Tombola needs. A workspace that depends on it calls this last.

    Libraries come from $TOMBOLA_PREFIX, and llama.cpp from $TOMBOLA_PEERS_PREFIX, or else from
    /usr. One that is absent stops only the targets that use it.
    """
    stand_ins()
    cuda_toolkit(name = "tombola_cuda")
    _prefix_repository(
        name = "tombola_deps",
        build_file = Label("//tools/rules:deps.BUILD"),
        paths = [
            "bin/grpc_python_plugin",
            "bin/grpcurl",
            "bin/openssl",
            "bin/prometheus",
            "bin/protoc",
            "bin/protoc-gen-c",
            "bin/python3",
            "include/cmocka.h",
            "include/cmocka_version.h",
            "include/dlpack",
            "include/grpc",
            "include/jansson.h",
            "include/jansson_config.h",
            "include/microhttpd.h",
            "include/openssl",
            "include/protobuf-c",
            "include/xxhash.h",
        ] + ["include/python3.%d" % minor for minor in range(11, 16)],
        variable = "TOMBOLA_PREFIX",
    )
    _prefix_repository(
        name = "tombola_peers",
        build_file = Label("//tools/rules:peers.BUILD"),
        paths = [
            "include/ggml-alloc.h",
            "include/ggml-backend.h",
            "include/ggml-cpu.h",
            "include/ggml-opt.h",
            "include/ggml.h",
            "include/gguf.h",
            "include/llama.h",
        ],
        variable = "TOMBOLA_PEERS_PREFIX",
    )
