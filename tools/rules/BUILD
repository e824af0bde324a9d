config_setting(
    name = "no_cuda",
    define_values = {"cuda": "off"},
    visibility = ["//visibility:public"],
)

config_setting(
    name = "fastbuild",
    values = {"compilation_mode": "fastbuild"},
    visibility = ["//visibility:public"],
)
