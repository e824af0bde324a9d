load("//tools/rules:c.bzl", "c_binary")

package(default_visibility = ["//tools:__subpackages__"])

c_binary(
    name = "echo_server",
    srcs = ["echo_server.c"],
    deps = [
        "//proto",
        "//proto:tuning",
        "//server",
    ],
)

c_binary(
    name = "served_bench",
    srcs = [
        "echo_client.c",
        "echo_client.h",
        "served_bench.c",
    ],
    args = [
        "$(location //server:tombolad)",
        "$(location :echo_server)",
    ],
    data = [
        ":echo_server",
        "//server:tombolad",
    ],
    deps = [
        "//client/served:stream",
        "//client/served:tombola_grpc",
        "//core/base",
        "//core/engine",
        "//proto",
        "//proto:tuning",
        "//tests/server:daemon",
        "//tools/bench:measure",
        "@tombola_deps//:jansson",
    ],
)
