import runpy

import pytest
import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

globals().update(
    (name, value)
    for name, value in runpy.run_path("tests/python/conftest.py").items()
    if name in ("address", "sampler")
)

# These models are too small to gain from threads, which on a busy machine wait for one another.
torch.set_num_threads(1)


def pytest_configure(config):
    """A run that names another release of transformers must not fall back on the pinned one."""
    for folder in config.getini("pythonpath"):
        assert transformers.__file__.startswith(str(folder)), f"{folder} has no transformers"


@pytest.fixture(scope="session")
def model():
    return AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")


@pytest.fixture(scope="session")
def tokenizer():
    return AutoTokenizer.from_pretrained(
        "distilbert/distilgpt2", padding_side="left", pad_token="<|endoftext|>"
    )


@pytest.fixture(scope="session")
def gguf_path(tmp_path_factory, model):
    """The same model, for llama.cpp."""
    path = tmp_path_factory.mktemp("llama") / "model.gguf"
    runpy.run_path("tools/data/to_gguf.py")["convert"](model.name_or_path, path)
    yield path
    path.unlink()
