load("//tools/rules:c.bzl", "c_binary")

package(default_visibility = ["//tests/examples:__pkg__"])

[
    c_binary(
        name = name,
        srcs = [
            name + ".c",
            "toy_model.h",
        ],
        deps = [library],
    )
    for name, library in [
        ("smallest", "//client:tombola"),
        ("decode_loop", "//client:tombola"),
        ("continuous_batching", "//client:tombola"),
        ("speculative_loop", "//client:tombola"),
        ("ranked_items", "//client:tombola"),
        ("served_pipeline", "//client/served:tombola_grpc"),
    ]
]
