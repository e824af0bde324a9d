import copy
import json
import math
import pickle
import subprocess

import numpy as np
import pytest

import tombola
from tombola import Settings

EVERY_TYPE = {
    "banned_tokens": [3, 1],
    "banned_ranges": [(5, 9)],
    "allowed_tokens": [],
    "bad_words": [[1, 2], [7]],
    "logit_bias": {4: -math.inf, 2: 0.5},
    "sequence_bias": [([1, 2], 0.5), ([3], -math.inf)],
    "temperature": 1e-300,
    "top_k": 7,
    "penalize_prompt": True,
    "order": "llama_cpp",
    "seed": 2**64 - 1,
}


def test_every_type_reads_back_and_survives_pickling():
    settings = Settings(**EVERY_TYPE)
    assert settings.as_dict() == EVERY_TYPE
    for again in (
        pickle.loads(pickle.dumps(settings)),
        copy.deepcopy(settings),
        settings.replace(),
    ):
        assert again == settings
        assert hash(again) == hash(settings)
    assert settings.replace(top_k=8) != settings


def test_a_setting_is_parsed_from_its_text():
    assert tombola.parse_setting("bad_words", "1,2;7") == [[1, 2], [7]]
    assert tombola.parse_setting("logit_bias", "4:-inf,2:0.5") == EVERY_TYPE["logit_bias"]
    assert tombola.parse_setting("top_p", "0.5") == 0.5
    for name, text in (("top_p", "2"), ("bad_words", "x"), ("top_q", "1")):
        with pytest.raises(ValueError, match=name):
            tombola.parse_setting(name, text)


def test_sequence_bias_takes_a_dict_or_pairs():
    assert Settings(sequence_bias={(1, 2): 0.5}) == Settings(sequence_bias=[[np.arange(1, 3), 0.5]])
    for bad in ([[1, 2]], [([1],)], [([], 1.0)], [([1], None)], {(1,): False}, [({1, 2}, 1.0)], 3):
        with pytest.raises((TypeError, ValueError), match="sequence_bias"):
            Settings(sequence_bias=bad)


def test_none_is_the_default():
    assert Settings(**dict.fromkeys(tombola.SETTINGS)) == Settings()
    assert Settings(seed=1).replace(seed=None).seed is None
    assert (Settings().top_p, Settings().allowed_tokens, Settings().rule) == (1, None, "match")


def test_arrays_and_their_scalars_serve_and_are_copied():
    banned = np.array([4, 5])
    settings = Settings(
        banned_tokens=banned,
        stop_tokens={9},
        top_k=np.int8(3),
        top_p=np.float32(0.5),
        early_stopping=np.True_,
    )
    banned[0] = 0
    assert (
        repr(settings) == "Settings(banned_tokens=[4, 5], stop_tokens=[9], top_k=3, top_p=0.5, "
        "early_stopping='true')"
    )
    with pytest.raises(AttributeError):
        settings.top_k = 4


@pytest.mark.parametrize(
    ("values", "kind", "cause"),
    [
        ({"temp": 0.9}, ValueError, "there is no setting 'temp'; did you mean temperature"),
        ({"chain": ["top_k", "topp"]}, ValueError, "the stages are temperature top_n_sigma"),
        ({"chain": [3]}, TypeError, "chain must be the names of stages"),
        ({"top_p": 1.5}, ValueError, "top_p must be from 0 to 1, not 1.5"),
        ({"temperature": math.nan}, ValueError, "temperature must be"),
        ({"top_k": 2**32 + 5}, ValueError, "top_k must be .* not 4294967301"),
        ({"seed": -2}, ValueError, "seed must be from 0"),
        ({"seed": 2**64}, ValueError, "seed must be from 0"),
        ({"order": "mine"}, ValueError, "order: cannot read 'mine'"),
        ({"banned_tokens": np.array([2**32 + 1])}, ValueError, "banned_tokens: entry 0"),
        ({"banned_ranges": [(1, 2, 3)]}, ValueError, "banned_ranges: entry 0"),
        ({"min_tokens": 3, "max_tokens": 2}, ValueError, "min_tokens"),
        ({"top_k": 2.5}, TypeError, "top_k must be an integer, not float"),
        ({"top_p": "0.5"}, TypeError, "top_p must be a number, not str"),
        ({"stop_tokens": 5}, TypeError, "stop_tokens must be a list, not int"),
        ({"stop_tokens": "5"}, TypeError, "stop_tokens must be a list, not str"),
        ({"stop_tokens": b"\n\n"}, TypeError, "stop_tokens must be a list, not bytes"),
        ({"stop_tokens": np.ones(2)}, TypeError, "stop_tokens must hold integers"),
        ({"stop_sequences": [1, 2]}, TypeError, "stop_sequences must be a list of lists"),
        ({"logit_bias": {"5": 1}}, TypeError, "a token of logit_bias must be an integer"),
    ],
)
def test_a_bad_setting_is_refused_by_name(values, kind, cause):
    with pytest.raises(kind, match=cause):
        Settings(**values)


def test_one_line_draws_what_the_command_line_does():
    flags = ["--seed=7", "--temperature=1.3", "--top-p=0.95", "--ban=5,10:300", "--json"]
    lines = subprocess.check_output(["bin/tombola", "sample", "tests/data/gpt2.npy", *flags])
    tokens = tombola.sample(
        np.load("tests/data/gpt2.npy"),
        seed=7,
        temperature=1.3,
        top_p=0.95,
        banned_tokens=[5],
        banned_ranges=[(10, 300)],
    )
    assert tokens.tolist() == [json.loads(line)["token"] for line in lines.splitlines()]


def test_settings_for_each_row_draw_as_each_row_alone(sampler, logits):
    varied = {
        "temperature": np.linspace(0, 3, 8, dtype=np.float32),
        "top_k": [None, 2, 0, 50, 9, 100, -1, 30],
        "order": ["vllm", "llama_cpp"] * 4,
        "penalize_prompt": np.arange(8) % 2 == 0,
        "seed": range(8),
    }
    shared = {"top_p": 0.7, "banned_ranges": [(0, 100)], "presence_penalty": 9}
    prompt = range(100, 200)
    alone = [
        tombola.State(
            Settings(**shared, **{name: each[row] for name, each in varied.items()}), prompt
        )
        for row in range(8)
    ]
    expected = [sampler.sample(logits[row], alone[row]) for row in range(8)]
    assert (
        sampler.sample(logits, tombola.State(prompt=prompt), **shared, **varied).tolist()
        == expected
    )
    assert sampler.sample(logits, alone).tolist() == expected
    assert (
        sampler.sample(
            logits, alone, temperature=0, banned_ranges=None, presence_penalty=0
        ).tolist()
        == logits.argmax(1).tolist()
    )


def test_a_bad_value_for_one_row_names_that_row(sampler, logits):
    with pytest.raises(tombola.InvalidArgumentError, match="row 1: top_p must be"):
        sampler.sample(logits[:2], top_p=[0.5, 7])
    with pytest.raises(tombola.InvalidArgumentError, match="top_p has 3 entries for 2 rows"):
        sampler.sample(logits[:2], top_p=[0.5] * 3)
