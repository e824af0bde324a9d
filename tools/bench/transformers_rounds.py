"""Prints the microseconds that transformers takes to verify a round, on one thread.

Usage: transformers_rounds.py ROWS.npy SETTINGS, with settings as JSON and rows shaped
[rounds, 2g + 1, vocab]: the target's g + 1 and then the drafter's g. As in `generate`, the
drafter's rows are already processed, so only the target's are timed through the settings' warpers.
"""

import json
import statistics
import sys
import time

import numpy as np
import torch
import transformers
from transformers.generation.utils import _speculative_sampling

CASES = 24
PASSES = 3
WARPERS = {
    "temperature": transformers.TemperatureLogitsWarper,
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
}


def time_round(rows: torch.Tensor, warp: transformers.LogitsProcessorList, seed: int) -> float:
    torch.manual_seed(seed)
    drafts = len(rows) // 2
    target = rows[None, : drafts + 1].clone()
    draft = warp(None, rows[drafts + 1 :].clone())
    tokens = torch.multinomial(draft.softmax(-1), 1).T
    began = time.thread_time()
    for row in range(drafts + 1) if warp else ():
        target[:, row] = warp(None, target[:, row])
    _speculative_sampling(tokens, draft[None], drafts, target, False)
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
