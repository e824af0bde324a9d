import runpy

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

globals().update(
    (name, value)
    for name, value in runpy.run_path("tests/python/conftest.py").items()
    if name in ("address", "sampler")
)

# These models are too small to gain from threads, which on a busy machine wait for one another.
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def model():
    return AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")


@pytest.fixture(scope="session")
def tokenizer():
    return AutoTokenizer.from_pretrained(
        "distilbert/distilgpt2", padding_side="left", pad_token="<|endoftext|>"
    )
