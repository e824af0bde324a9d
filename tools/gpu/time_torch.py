"""Times torch's sort-based sampling as time_gpu times Tombola, and prints a Markdown table.

Usage: time_torch.py [DEVICE]. With `cpu`, it runs a few small steps to show that it works.
"""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import torch

SETTINGS = (("top-k 50, top-p 0.9", 50), ("top-p 0.9", 0))
BATCHES = (1, 32, 128)
TOP_P = 0.9
UNTIMED = 5
DELAY_CYCLES = 5_000_000


def sample(logits: torch.Tensor, top_k: int) -> torch.Tensor:
    """Sorts, truncates, and races the probabilities, which needs no round trip to the host."""
    ranked, ids = logits.float().sort(dim=-1, descending=True)
    if top_k:
        ranked[:, top_k:] = -torch.inf
    probabilities = ranked.softmax(dim=-1)
    probabilities.masked_fill_(probabilities.cumsum(dim=-1) - probabilities >= TOP_P, 0)
    clocks = torch.empty_like(probabilities).exponential_()
    return ids.gather(-1, probabilities.div_(clocks).argmax(dim=-1, keepdim=True))


def on_device(step: Callable[[], torch.Tensor]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(DELAY_CYCLES)
    start.record()
    step()
    end.record()
    end.synchronize()
    return 1e3 * float(start.elapsed_time(end))


def to_result(step: Callable[[], torch.Tensor]) -> float:
    start = time.perf_counter()
    step().cpu()
    return 1e6 * (time.perf_counter() - start)


def main() -> None:
    device = torch.device(sys.argv[1] if sys.argv[1:] else "cuda")
    is_gpu = device.type == "cuda"
    vocab_size, pool_rows, rounds = (128256, 1024, 200) if is_gpu else (512, 256, 3)
    tail = torch.empty(pool_rows, vocab_size, device=device).exponential_(1 / 1.5)
    pool = (tail + 4 * (torch.rand_like(tail) + torch.rand_like(tail))).bfloat16()
    print(f"Microseconds a step, torch {torch.__version__} on {device}.\n")
    print("| Settings | Batch | On the device | Submit to result |\n|---|--:|--:|--:|")
    for name, top_k in SETTINGS:
        for batch in BATCHES:
            steps = [partial(sample, rows, top_k) for rows in pool.split(batch)]
            turns = [steps[turn % len(steps)] for turn in range(UNTIMED + rounds)]
            cells = [
                f"{statistics.median([timer(step) for step in turns][UNTIMED:]):.1f}"
                if is_gpu or timer is to_result
                else ""
                for timer in (on_device, to_result)
            ]
            print("|", " | ".join((name, str(batch), *cells)), "|")


if __name__ == "__main__":
    main()
