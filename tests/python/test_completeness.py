"""The package against the SDK's headers, so that nothing added there is left unbound."""

import re
from pathlib import Path

import pytest

import tombola


def read(*patterns):
    text = "".join(path.read_text() for pattern in patterns for path in Path().glob(pattern))
    return re.sub(r"/\*.*?\*/", "", text, flags=re.S)


HEADERS = read("client/include/tombola/*.h", "core/include/tombola/*.h")
BINDING = read("client/python/native/*")

OFFERED_OTHERWISE = {
    # Shortcuts for one step, which Sampler.sample, .step and .apply are too.
    "tombola_sample",
    "tombola_next",
    "tombola_apply",
    # Status and Finish are enums, with names.
    "tombola_status_name",
    "tombola_finish_name",
    # A Settings starts from the defaults, and never changes.
    "tombola_settings_init",
    "tombola_settings_copy",
    # A step has such results inside it.
    "tombola_results_new",
    "tombola_results_free",
    # Python's grammar engines fill whole masks, which a step takes.
    "tombola_peek_lazily",
}


def body_of(name):
    return re.search(rf"typedef \w+ {name} {{(.*?)}} {name};", HEADERS, re.S)[1]


def fields_of(name):
    return set(re.findall(r"(\w+)[,;]", body_of(name))) - {"size"}


def test_every_function_is_bound():
    declared = set(re.findall(r"TOMBOLA_API\s[^(;#]*?(tombola_\w+)\(", HEADERS))
    assert declared - set(re.findall(r"\w+", BINDING)) == OFFERED_OTHERWISE


def test_every_option_and_setting_has_a_type():
    assert fields_of("tombola_options") == {"address", *tombola.Options.__annotations__}
    tombola.Sampler(**dict.fromkeys(tombola.Options.__annotations__))
    assert list(tombola.SettingValues.__annotations__) == list(tombola.SETTINGS)


def test_every_field_of_a_step_and_its_results_is_offered():
    tombola.Sampler().step(**dict.fromkeys(tombola.StepParts.__annotations__))
    offered = {"logits", "sequences", *tombola.StepParts.__annotations__, *dir(tombola.Results)}
    rest = (fields_of("tombola_step") | fields_of("tombola_results")) - offered
    inferred = {
        "scores_capacity",
        "kept_stride",
        "storage",
        "device_tokens64",
        "device_top_tokens64",
        "device_token_row_stride",
    }
    assert {name for name in rest if not name.endswith("_count")} == inferred


@pytest.mark.parametrize(
    ("name", "enum"),
    [
        ("tombola_status", tombola.Status),
        ("tombola_finish", tombola.Finish),
        ("tombola_row_kind", tombola.Kind),
    ],
)
def test_enums_have_the_headers_values(name, enum):
    declared = {
        word: int(value)
        for word, value in re.findall(r"TOMBOLA_(?:FINISH_)?(\w+) = (\d+)", body_of(name))
    }
    assert enum.__members__ == declared


def test_every_failure_has_an_exception_of_its_name():
    for status in list(tombola.Status)[2:]:
        name = status.name.title().replace("_", "") + "Error"
        assert type(tombola.errors.error_for(status, "")) is getattr(tombola, name)
