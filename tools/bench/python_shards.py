"""A sharded step beside gathering the logits, between two processes. It runs where torch is."""

import runpy
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import inputs
import tombola
from tables import line, table
from timing import ROOT

EXAMPLE = runpy.run_path(str(ROOT / "client/python/examples/shards.py"))
STEPS = 40
CASES: dict[str, tombola.SettingValues] = {
    "temperature 0.8": {"temperature": 0.8},
    "top-k 50, top-p 0.9": {"top_k": 50, "top_p": 0.9},
    "top-p 0.9": {"top_p": 0.9},
}


class Rank:
    def __init__(self, rank: int, batch: int, settings: tombola.Settings) -> None:
        self.sampler = tombola.Sampler(threads=1)
        self.settings = settings
        width = inputs.VOCAB // EXAMPLE["RANKS"]
        self.begin = rank * width
        rows = np.resize(inputs.model_like(inputs.VOCAB), (batch, inputs.VOCAB))
        self.logits = torch.from_numpy(rows[:, self.begin : self.begin + width].copy()).bfloat16()
        self.sent = self.gathers = 0

    def all_gather(self, part: Any) -> Any:
        self.sent += part.nbytes
        self.gathers += 1
        return EXAMPLE["all_gather"](part)

    def sharded(self, seeds: Any) -> Any:
        return self.sampler.step_sharded(
            self.logits,
            begin=self.begin,
            vocab_size=inputs.VOCAB,
            all_gather=self.all_gather,
            states=self.settings,
            seeds=seeds,
        ).tokens

    def gathered(self, seeds: Any) -> Any:
        slices = self.all_gather(self.logits.ravel()).view(-1, *self.logits.shape)
        return self.sampler.step(
            torch.cat(tuple(slices), 1), states=self.settings, seeds=seeds
        ).tokens

    def measure(self, step: Callable[[Any], Any]) -> tuple[list[str], Any]:
        self.sent = self.gathers = 0
        times, tokens = [], []
        for seeds in np.arange(STEPS * len(self.logits)).reshape(STEPS, -1):
            began = time.perf_counter()
            tokens.append(step(seeds))
            times.append(time.perf_counter() - began)
        cells = [f"{self.gathers / STEPS:.1f}", f"{self.sent / STEPS:,.0f}"]
        return [*cells, f"{np.median(times) * 1e6:,.0f}"], tokens


def compare(rank: int) -> None:
    for name, values in CASES.items():
        for batch in (1, 64):
            own = Rank(rank, batch, tombola.Settings(**values))
            (ours, tokens), (theirs, expected) = map(own.measure, (own.sharded, own.gathered))
            if not np.array_equal(tokens, expected):
                raise AssertionError(f"{name}: the shards drew other tokens than the whole row")
            if rank == 0:
                line(name, batch, *ours, *theirs[1:])


if __name__ == "__main__":
    table(
        "A step of two ranks over gloo on loopback: bf16, vocabulary 128,256, bytes from each rank",
        [
            "Settings",
            "Rows",
            "Rounds",
            "Digest bytes",
            "Sharded (us)",
            "Logits bytes",
            "Gathered (us)",
        ],
    )
    EXAMPLE["on_each_rank"](compare)
