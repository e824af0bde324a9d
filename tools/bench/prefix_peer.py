"""Usage: prefix_peer.py ITEMS LENGTH VOCAB BATCH WIDTH

Prints the microseconds that transformers' prefix processor takes in a step after the first. Its
callback is as cheap as one can be: a look-up in a dict of just the prefixes that the beams take.
"""

import statistics
import sys
import time

import numpy as np
import torch
from transformers import PrefixConstrainedLogitsProcessor

PASSES = 7


def main() -> None:
    items, length, vocab, batch, width = map(int, sys.argv[1:])
    catalog = np.random.default_rng(1).integers(0, vocab, (items, length), dtype=np.int16)
    beams, firsts = catalog[: batch * width], catalog[:, 0].copy()
    children: dict[tuple[int, ...], list[int]] = {}
    for beam in beams:
        below = catalog[firsts == beam[0]]
        for depth in range(1, length):
            children[tuple(beam[:depth].tolist())] = np.unique(below[:, depth]).tolist()
            below = below[below[:, depth] == beam[depth]]

    processor = PrefixConstrainedLogitsProcessor(
        lambda _, ids: children[tuple(ids.tolist())], width
    )
    torch.set_num_threads(1)
    scores = torch.randn(len(beams), vocab)

    def seconds_at(depth: int) -> float:
        ids = torch.from_numpy(beams[:, :depth]).long()
        start = time.perf_counter()
        processor(ids, scores)
        return time.perf_counter() - start

    steps = (statistics.median(map(seconds_at, [depth] * PASSES)) for depth in range(1, length))
    print(1e6 * statistics.mean(steps))


if __name__ == "__main__":
    main()
