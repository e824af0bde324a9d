"""Engines in this process, around the tiny model.

With Triton on the path, vLLM takes its GPU runner, whose kernels run on Triton's interpreter, and
Tombola's CUDA kernels run on ours. Otherwise vLLM takes its CPU runner.
"""

import contextlib
import os
import runpy

import pytest
import vllm.v1.worker.cpu.shm  # noqa: F401 - it patches torch, which has to come first

pytest.register_assert_rewrite("oracle")

import tiny_model  # noqa: E402
from engine import Engine  # noqa: E402

HAS_GPU_RUNNER = "TRITON_INTERPRET" in os.environ
if HAS_GPU_RUNNER:
    runpy.run_path("tests/cuda/python/conftest.py")


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return tiny_model.write(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def start(model):
    @contextlib.contextmanager
    def start(on_device=HAS_GPU_RUNNER, **arguments):
        engine = Engine(model, on_device, **arguments)
        assert ("Standalone" not in type(engine.runner).__name__) == HAS_GPU_RUNNER
        try:
            yield engine
        finally:
            engine.close()

    return start
