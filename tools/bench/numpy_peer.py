"""The same draws in numpy, each with no more work than its settings need."""

import time
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from inputs import Rows


def _pick(weights: Rows, random: np.random.Generator, top_p: float = 1) -> int:
    """Draws an index; with top-p, the weights are in descending order."""
    sums = np.cumsum(weights)
    total = sums[np.searchsorted(sums, np.float32(top_p) * sums[-1])]
    return int(np.searchsorted(sums, np.float32(random.random()) * total))


def _best(row: Rows, count: int) -> NDArray[np.intp]:
    tokens = np.flatnonzero(row >= np.partition(row, -count)[-count])
    return tokens[np.argsort(-row[tokens])][:count]


def draw(
    row: Rows, settings: Mapping[str, float], seen: NDArray[np.int32], random: np.random.Generator
) -> tuple[int, Rows | None]:
    """Returns the token, and the top logprobs if they are wanted."""
    temperature, top_p = settings.get("temperature", 1), settings.get("top_p", 1)
    if temperature == 0:
        return int(row.argmax()), None
    if penalty := settings.get("repetition_penalty"):
        row = row.copy()
        logits = row[seen]
        row[seen] = np.where(logits > 0, logits / penalty, logits * penalty)
    if top_k := int(settings.get("top_k", 0)):
        tokens = _best(row, top_k)
        weights = np.exp((row[tokens] - row[tokens[0]]) / temperature)
        return int(tokens[_pick(weights, random, top_p)]), None
    if top_p < 1:
        ranked = np.sort(row)[::-1]
        logit = ranked[_pick(np.exp((ranked - ranked[0]) / temperature), random, top_p)]
        return int((row == logit).argmax()), None
    top = row.max()
    if min_p := settings.get("min_p"):
        tokens = np.flatnonzero(row >= np.float32(top + temperature * np.log(min_p)))
        return int(tokens[_pick(np.exp((row[tokens] - top) / temperature), random)]), None
    weights = np.exp((row - top) / temperature)
    count = int(settings.get("logprobs", 0))
    logprobs = row[_best(row, count)] - top - np.log(weights.sum()) if count else None
    return _pick(weights, random), logprobs


def time_draw(rows: Rows, settings: Mapping[str, float], seen: NDArray[np.int32]) -> float:
    """Microseconds: the mean over the rows of each one's median, warm in cache."""
    random = np.random.default_rng(0)
    times = np.empty((len(rows), 7))
    for index, attempt in np.ndindex(times.shape):
        row = rows[index]
        began = time.perf_counter()
        draw(row, settings, seen, random)
        times[index, attempt] = time.perf_counter() - began
    return float(np.median(times, axis=1).mean() * 1e6)
