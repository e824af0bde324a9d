"""What a step costs from Python beyond the same step from C. It runs where torch is."""

import ctypes
import time
from typing import Any

import numpy as np
import torch

import tombola
from tables import against, line, table
from timing import BIN

# The binding never reads the logits, and short rows leave its cost above the noise of the draws.
VOCAB = 64
STEPS, TURNS = 20, 60
TARGET_US = 10


def from_c(logits: Any, sequences: Any, all_arrays: bool) -> float:
    times = np.empty(STEPS)
    library = ctypes.CDLL(str(BIN / "tools/bench/libbare_step.so"))
    library.tb_time_bare_steps(
        logits.ctypes, sequences.ctypes, len(logits), VOCAB, times.ctypes, STEPS, all_arrays
    )
    return float(np.median(times))


def from_python(logits: Any, sequences: Any) -> float:
    times = []
    with tombola.Sampler(threads=1) as sampler:
        greedy = tombola.Settings(temperature=0)
        sampler.apply(*(tombola.Add(sequence, greedy) for sequence in sequences))
        for _ in range(STEPS):
            began = time.perf_counter_ns()
            _ = sampler.step(logits, sequences).tokens
            times.append(time.perf_counter_ns() - began)
    return float(np.median(times)) / 1000


def main() -> None:
    table(
        f"A step from Python, beyond the same from C (us; the target is {TARGET_US})",
        ["Rows", "C, tokens alone", "C, all results", "+ numpy", "+ torch", "+ ids in a list"],
    )
    for rows in (1, 16, 256, 1024, 4096):
        logits = np.random.default_rng(0).normal(size=(rows, VOCAB)).astype(np.float32)
        ids = np.arange(rows)
        ways = [(logits, ids), (torch.from_numpy(logits), ids), (logits, ids.tolist())]
        turns = [
            [
                from_c(logits, ids, False),
                from_c(logits, ids, True),
                *(from_python(*way) for way in ways),
            ]
            for _ in range(TURNS)
        ]
        tokens_only, bare, *others = np.min(turns, axis=0)
        line(
            rows,
            f"{tokens_only:.1f}",
            f"{bare:.1f}",
            *(against(us - bare, us - bare <= TARGET_US, 1) for us in others),
        )


if __name__ == "__main__":
    main()
