import contextlib
import subprocess

import numpy as np
import pytest

import tombola


@contextlib.contextmanager
def running_server(*flags):
    command = ["server/tombolad", "--listen", "127.0.0.1:0", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.address = process.stdout.readline().split()[-1]
            yield process
        finally:
            process.kill()


@pytest.fixture
def start_server():
    with contextlib.ExitStack() as stack:
        yield lambda *flags: stack.enter_context(running_server(*flags))


@pytest.fixture(scope="session")
def address():
    with running_server() as server:
        yield server.address


@pytest.fixture
def embedded():
    with tombola.Sampler() as sampler:
        yield sampler


@pytest.fixture(params=["embedded", "served"])
def sampler(request, address):
    with tombola.Sampler(address if request.param == "served" else None) as sampler:
        yield sampler


@pytest.fixture
def logits():
    """Eight rows of 300, which f16 and bf16 hold exactly."""
    return (np.random.default_rng(1).integers(-60, 60, (8, 300)) / 16).astype(np.float32)
