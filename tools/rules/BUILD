config_setting(
    name = "no_cuda",
    define_values = {"cuda": "off"},
    visibility = ["//visibility:public"],
)
