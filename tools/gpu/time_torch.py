"""Times torch's sort-based sampling as time_gpu times Tombola, and prints a Markdown table.

Usage: time_torch.py [DEVICE]. With `cpu`, it runs a few small steps to show that it works.
"""

import sys
from functools import partial

import torch

from peer_timing import TOP_K, TOP_P, make_logits, print_heading, print_times


def sample(logits: torch.Tensor, top_k: int) -> torch.Tensor:
    """Sorts, truncates, and draws by Gumbel-max, which needs no round trip to the host."""
    ranked, ids = logits.float().sort(dim=-1, descending=True)
    if top_k:
        ranked[:, top_k:] = -torch.inf
    probabilities = ranked.softmax(dim=-1)
    probabilities.masked_fill_(probabilities.cumsum(dim=-1) - probabilities >= TOP_P, 0)
    noise = torch.empty_like(probabilities).exponential_()
    return ids.gather(-1, probabilities.div_(noise).argmax(dim=-1, keepdim=True))


def main() -> None:
    device = torch.device(sys.argv[1] if sys.argv[1:] else "cuda")
    logits = make_logits(device)
    print_heading(f"torch {torch.__version__} on {device}")
    print_times("top-k-top-p", partial(sample, top_k=TOP_K), logits)
    print_times("top-p", partial(sample, top_k=0), logits)


if __name__ == "__main__":
    main()
