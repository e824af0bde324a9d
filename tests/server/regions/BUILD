load("//tools/rules:c.bzl", "c_library", "c_test")

c_library(
    name = "support",
    testonly = True,
    srcs = [
        "raw_client.c",
        "rounds.c",
    ],
    hdrs = glob(["*.h"]),
    deps = [
        "//client/served:stream",
        "//tests/server:fixture",
        "//tests/support",
    ],
)

c_test(
    name = "shared_memory_test",
    tags = ["threads"],
    deps = [":support"],
)

c_test(
    name = "protocol_test",
    tags = ["threads"],
    deps = [
        ":support",
        "//server",
    ],
)

# Its data races are its subject, so ThreadSanitizer does not run it.
c_test(
    name = "rewritten_test",
    deps = [":support"],
)
