"""Prints the microseconds that transformers takes to verify a round, on one thread.

Usage: transformers_rounds.py ROWS.npy SETTINGS, with settings as JSON and rows shaped
[rounds, 9, vocab]: the target's five and then the drafter's four. As in `generate`, the drafter's
rows are already processed, so only the target's are timed through the settings' warpers.
"""

import json
import statistics
import sys
import time

import numpy as np
import torch
import transformers
from transformers.generation.utils import _speculative_sampling

DRAFTS = 4
CASES = 24
PASSES = 3
WARPERS = {
    "temperature": transformers.TemperatureLogitsWarper,
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
}


def time_round(rows: torch.Tensor, warp: transformers.LogitsProcessorList, seed: int) -> float:
    torch.manual_seed(seed)
    target = rows[None, : DRAFTS + 1].clone()
    draft = warp(None, rows[DRAFTS + 1 :].clone())
    tokens = torch.multinomial(draft.softmax(-1), 1).T
    began = time.thread_time()
    for row in range(DRAFTS + 1) if warp else ():
        target[:, row] = warp(None, target[:, row])
    _speculative_sampling(tokens, draft[None], DRAFTS, target, False)
    return (time.thread_time() - began) * 1e6


def main() -> None:
    torch.set_num_threads(1)
    rounds, settings = torch.from_numpy(np.load(sys.argv[1])), json.loads(sys.argv[2])
    warp = transformers.LogitsProcessorList(
        make(settings[name]) for name, make in WARPERS.items() if name in settings
    )
    with torch.inference_mode():
        medians = [
            statistics.median(
                time_round(rounds[seed % len(rounds)], warp, seed) for _ in range(PASSES)
            )
            for seed in range(CASES)
        ]
    print(statistics.mean(medians))


if __name__ == "__main__":
    main()
