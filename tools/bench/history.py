"""What the settings that follow the history add to a step, beside llama.cpp's DRY."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import inputs
from tables import against, line, table
from timing import BIN

#: The target in us, at each length of the history.
TARGETS = {4096: 2, 1_000_000: 20}
#: More than time_history appends.
SPARE = 8000
#: The text's first token, which opens a block of thinking, and one that it never has.
START, END = inputs.VOCAB - 1, inputs.VOCAB - 2

DRY = ["dry_multiplier=0.8"]
BUDGET = [f"thinking_start={START}", f"thinking_end={END}", "thinking_budget=2000000"]


def words(count: int) -> NDArray[np.int64]:
    """Tokens by Zipf's law. A fifth of the text quotes earlier passages, 32 tokens at a time."""
    random = np.random.default_rng(14)
    weights = 1 / np.arange(1, END + 1)
    text = random.permutation(END)[random.choice(END, count, p=weights / weights.sum())]
    for place in range(160, count - 32, 160):
        source = random.integers(1, min(place, 4000) - 32)
        text[place : place + 32] = text[source : source + 32]
    return text


def cases(count: int) -> list[tuple[str, NDArray[np.int64], list[str]]]:
    text = words(count)
    coins = np.random.default_rng(15).integers(0, 2, count)
    almost_loops = np.where(np.arange(count) % 500, 0, 1 + np.arange(count) // 500)
    return [
        ("DRY", text, DRY),
        ("DRY, a window of 2,048", text, [*DRY, "dry_window=2048"]),
        ("No repeated 3-gram", text, ["no_repeat_ngram=3"]),
        ("A thinking budget", text, BUDGET),
        ("Loops of up to 64 tokens", text, [*BUDGET, "loop_period=64", "loop_count=8"]),
        ("Loops of up to 1,024 tokens", text, [*BUDGET, "loop_period=1024", "loop_count=8"]),
        ("DRY, one token throughout", np.zeros_like(text), DRY),
        ("DRY, a loop of 50 tokens", np.resize(text[:50], count), DRY),
        ("DRY, an allowed length of 1", text, [*DRY, "dry_allowed_length=1"]),
        ("DRY, two tokens at random", coins, DRY),
        ("DRY, one token, a base of 1.0001", np.zeros_like(text), [*DRY, "dry_base=1.0001"]),
        (
            "1,024 copies of up to 1,024, in runs of 499",
            almost_loops,
            ["loop_period=1024", "loop_count=1024"],
        ),
    ]


def time_on(text: NDArray[np.int64], length: int, arguments: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        np.append(START, text).astype(np.int32).tofile(path := Path(folder, "text"))
        program = BIN / "tools/bench/time_history"
        return float(subprocess.check_output([program, path, str(length), *arguments]))


def history() -> None:
    columns = [f"{name}{length:,}" for length in TARGETS for name in ("", "llama.cpp, ")]
    table("Added to a step, by the length of the history (us)", ["Settings and text", *columns])
    for across in zip(*(cases(length + SPARE) for length in TARGETS), strict=True):
        cells = []
        for (length, target), (_, text, settings) in zip(TARGETS.items(), across, strict=True):
            us = time_on(text, length, settings)
            peer = f"{time_on(text, length, ['llama']):,.0f}" if settings == DRY else ""
            cells += [against(us, us < target), peer]
        line(across[0][0], *cells)
