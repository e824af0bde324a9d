"""Rows, histories and masks to time, the same on every run."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float32]
VOCAB = 128_256
ROW_COUNT = 32


def _noise(vocab: int, spread: float) -> Rows:
    return np.random.default_rng(1).normal(0, spread, (ROW_COUNT, vocab)).astype(np.float32)


def model_like(vocab: int) -> Rows:
    """A normal bulk under a head of 200 tokens that fall off as a power law, as a model's do."""
    rows = _noise(vocab, 2)
    random = np.random.default_rng(2)
    for row in rows:
        head = random.uniform(16, 24) - random.uniform(1.2, 3) * np.log(np.arange(1, 201))
        row[random.choice(vocab, head.size, replace=False)] = head + random.normal(0, 0.3, 200)
    return rows


def flat(vocab: int) -> Rows:
    """At top-p 0.9 the nucleus is a fifth of the row: 27,000 of 128,256."""
    return _noise(vocab, 2.09)


def half_forbidden(vocab: int) -> Rows:
    rows = model_like(vocab)
    rows[np.random.default_rng(3).random(rows.shape) < 0.5] = -np.inf
    return rows


def one_high_per_group(vocab: int) -> Rows:
    """Every group of 64 has the same maximum, which is the worst case for bounds on groups."""
    rows = _noise(vocab, 1)
    rows[:, 17::64] = 12
    return rows


SHAPES: dict[str, Callable[[int], Rows]] = {
    "model-like": model_like,
    "flat": flat,
    "ascending": lambda vocab: np.sort(flat(vocab)),
    "descending": lambda vocab: -np.sort(-flat(vocab)),
    "all equal": lambda vocab: np.zeros((ROW_COUNT, vocab), np.float32),
    "eight values": lambda vocab: np.round(_noise(vocab, 1)).clip(-4, 3),
    "half -inf": half_forbidden,
    "one peak a group": one_high_per_group,
}


def history(rows: Rows, length: int, best: int = 0) -> NDArray[np.int32]:
    """Random tokens, among them the `best` likeliest of the first row."""
    tokens = np.random.default_rng(4).integers(0, rows.shape[1], length, dtype=np.int32)
    tokens[:best] = np.argsort(-rows[0])[:best]
    return tokens


def sharing_a_head(rows: Rows, size: int) -> Rows:
    """Moves each row's best tokens to the first row's places, so one history can hold them all."""
    places = np.argsort(-rows[0])
    moved = np.empty_like(rows)
    random = np.random.default_rng(5)
    for row, to in zip(rows, moved, strict=True):
        ranked = -np.sort(-row)
        to[random.permutation(places[:size])] = ranked[:size]
        to[random.permutation(places[size:])] = ranked[size:]
    return moved


def random_mask(vocab: int, allowed: float) -> NDArray[np.uint8]:
    bits = np.random.default_rng(6).random(-(-vocab // 32) * 32) < allowed
    return np.packbits(bits, bitorder="little")


def save(rows: Rows, dtype: str, path: Path) -> None:
    if dtype == "bf16":
        (rows.view(np.uint32) >> 16).astype(np.uint16).tofile(path)
    else:
        rows.astype(np.float16 if dtype == "f16" else np.float32).tofile(path)
