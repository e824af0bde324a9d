"""What the plugin does before any request."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
import vllm

import tombola_vllm
from tombola_vllm import params, startup


def test_every_field_of_sampling_params_is_known():
    assert set(vllm.SamplingParams.__struct_fields__) == params.FIELDS


def test_the_manual_has_every_public_field():
    with open("docs/vllm.md") as file:
        page = file.read()
    assert [name for name in params.FIELDS if name[0] != "_" and f"`{name}`" not in page] == []


def test_a_field_that_is_not_known_stops_it(monkeypatch):
    fields = (*vllm.SamplingParams.__struct_fields__, "top_q")
    monkeypatch.setattr(vllm, "SamplingParams", SimpleNamespace(__struct_fields__=fields))
    with pytest.raises(RuntimeError, match="top_q"):
        tombola_vllm.register()


@pytest.mark.parametrize("release", ["0.35.2", "0.37.0", "0.36.1rc1.dev5", "dev"])
def test_another_release_stops_it(monkeypatch, release):
    monkeypatch.setattr(vllm, "__version__", release)
    with pytest.raises(RuntimeError, match=rf"vLLM {release}; it supports vLLM 0\.36\.x"):
        tombola_vllm.register()


@pytest.mark.parametrize("value", [None, "", "0"])
def test_without_the_variable_it_imports_nothing(value):
    code = """import sys
from importlib.metadata import entry_points
plugin = entry_points(group="vllm.general_plugins")["tombola"]
before = set(sys.modules)
plugin.load()()
print(*set(sys.modules) - before)"""
    environment = {**os.environ, "TOMBOLA_VLLM": value}
    if value is None:
        del environment["TOMBOLA_VLLM"]
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split() == ["tombola_vllm"]


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("TOMBOLA_VLLM", "yes", "TOMBOLA_VLLM must be"),
        ("TOMBOLA_VLLM_OPTIONS", "threads=2", "TOMBOLA_VLLM_OPTIONS must be"),
        ("TOMBOLA_VLLM_OPTIONS", '{"thread": 2}', "thread"),
    ],
)
def test_a_bad_variable_is_refused_by_name(monkeypatch, name, value, cause):
    monkeypatch.setenv(name, value)
    with pytest.raises((ValueError, TypeError), match=cause):
        startup.open_sampler(torch.device("cpu"))


def test_the_options_reach_the_sampler(monkeypatch):
    monkeypatch.setenv("TOMBOLA_VLLM_OPTIONS", '{"backend": "portable"}')
    assert startup.open_sampler(torch.device("cpu")).backend == "portable"


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        ("parallel_config", "enable_batch_sharded_sampling", True),
        ("speculative_config", "enable_adaptive_verification", True),
        ("speculative_config", "rejection_sample_method", "fly"),
        ("scheduler_config", "scheduler_cls", dict),
    ],
)
def test_an_engine_that_it_cannot_serve_stops_it(part, name, value):
    speculation = vllm.config.SpeculativeConfig
    config = SimpleNamespace(
        parallel_config=vllm.config.ParallelConfig(),
        scheduler_config=vllm.config.SchedulerConfig(max_model_len=8, is_encoder_decoder=False),
        speculative_config=speculation.__new__(speculation),
    )
    startup.check_engine(config)
    assert hasattr(getattr(config, part), name)
    setattr(getattr(config, part), name, value)
    with pytest.raises(RuntimeError, match=name):
        startup.check_engine(config)
