"""CUDA tensors through the package. The stand-in runs a stream's work only when something waits for
it, so a step on the wrong stream reads logits that have not arrived."""

import ctypes as c

import numpy as np
import pytest

import producers
import tombola
from tombola import Add, Settings

LIBRARY = c.CDLL(tombola.sampler._native.__file__)
LOGITS = np.random.default_rng(1).normal(0, 2, (3, 2, 200)).astype(np.float16)
SETTINGS = Settings(seed=3, top_k=20, repetition_penalty=1.5)


def cuda(name, *arguments):
    wide = (c.c_void_p(each) if isinstance(each, int) else each for each in arguments)
    assert getattr(LIBRARY, f"worker_{name}")(*wide) == 0


class Worker:
    """A sampler, and a tensor library whose current stream is not the default."""

    def __init__(self):
        self.sampler = tombola.Sampler(backend="cuda")
        self.stream = producers.ExchangeProducer.stream
        cuda("stream", c.byref(self.stream))
        self.staged = []

    def tensor(self, like, code=producers.FLOAT):
        buffer = self.sampler.device_buffer(like.nbytes)
        tensor = producers.ExchangeProducer(
            like, code, (producers.CUDA, 0), address=buffer.__cuda_array_interface__["data"][0]
        )
        tensor.buffer = buffer
        return tensor

    def write(self, tensor, values):
        """By way of a second tensor, since a copy from the host need not wait its turn."""
        self.staged.append(staged := self.tensor(values))
        cuda("copy", staged.address, values.ctypes, values.nbytes, self.stream)
        cuda("copy", tensor.address, staged.address, values.nbytes, self.stream)

    def read(self, tensor):
        values = np.empty_like(tensor.array)
        cuda("copy", values.ctypes, tensor.address, values.nbytes, self.stream)
        cuda("synchronize", self.stream)
        return values.tolist()


@pytest.fixture
def worker():
    worker = Worker()
    with worker.sampler:
        worker.sampler.apply(Add(1, SETTINGS), Add(2, SETTINGS, sample_index=1))
        yield worker


def text_from_the_cpu():
    sampler = tombola.Sampler()
    sampler.apply(Add(1, SETTINGS), Add(2, SETTINGS, sample_index=1))
    return [sampler.step(rows, [1, 2]).tokens.tolist() for rows in LOGITS]


def test_one_line_draws_on_the_tensors_gpu_and_current_stream(worker):
    logits = worker.tensor(LOGITS[0])
    worker.write(logits, LOGITS[0])
    assert tombola.sample(logits, SETTINGS).tolist() == tombola.sample(LOGITS[0], SETTINGS).tolist()


def test_device_results_are_there_before_the_wait(worker):
    logits, tokens = worker.tensor(LOGITS[0]), worker.tensor(np.zeros(2, np.int32), producers.INT)
    for rows, expected in zip(LOGITS, text_from_the_cpu(), strict=True):
        worker.write(logits, rows)
        pending = worker.sampler.submit(logits, [1, 2], device_tokens=tokens)
        assert worker.read(tokens) == expected
        assert pending.wait().tokens.tolist() == expected
    worker.sampler.step(logits, [1, 99], device_tokens=tokens, pad_token=7, check=False)
    assert worker.read(tokens)[1] == 7


def test_a_graph_replays_and_keeps_its_tensors(worker):
    logits, graph = worker.tensor(LOGITS[0]), c.c_void_p()
    cuda("begin_capture", worker.stream)
    worker.sampler.capture(logits, [1, 2], overlay_capacity=16)
    cuda("end_capture", worker.stream, c.byref(graph))
    for rows, expected in zip(LOGITS, text_from_the_cpu(), strict=True):
        worker.write(logits, rows)
        pending = worker.sampler.prepare(logits, [1, 2])
        cuda("launch", graph, worker.stream)
        assert pending.wait().tokens.tolist() == expected
    assert logits.loans == 1
    worker.sampler.close()
    assert logits.loans == 0


def test_rows_are_compacted_and_sharded_on_the_device(worker):
    logits = worker.tensor(LOGITS[0])
    worker.write(logits, LOGITS[0])
    assert (
        worker.sampler.compact(logits, 5).ids.tolist()
        == tombola.Sampler().compact(LOGITS[0], 5).ids.tolist()
    )
    results = worker.sampler.step_sharded(logits, [1, 2], begin=0, vocab_size=200, all_gather=bytes)
    assert results.tokens.tolist() == text_from_the_cpu()[0]
