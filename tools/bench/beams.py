"""What a step of beam search costs, with a trie and without."""

import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

import inputs
from tables import against, line, table
from timing import BIN, Case, time_case
from torch_scripts import run_with_torch
from trie_index import CATALOGS

BATCH, WIDTH, LENGTH, CODES = 2, 70, 8, 2048
COLUMNS = [
    "Catalog",
    "Items",
    "Exact masses",
    "Step",
    "x masses",
    "x no trie",
    "transformers' mask",
    "Speed-up",
]


def unconstrained(kind: str) -> Case:
    """A search with no trie, over rows that suit the catalogs of time_trie.c."""
    random = np.random.default_rng(7)
    settings = {"beam_width": WIDTH, "max_tokens": LENGTH}
    if kind == "random":
        return Case(random.normal(0, 2, (1024, CODES)).astype(np.float32), settings)
    rows = random.normal(0, 2, (256, inputs.VOCAB)).astype(np.float32)
    rows[:, :-1] -= np.log(np.arange(1, inputs.VOCAB, dtype=np.float32))
    return Case(rows, {**settings, "stop_tokens": inputs.VOCAB - 1})


def time_transformers(items: int) -> float:
    return float(run_with_torch("prefix_peer.py", items, LENGTH, CODES, BATCH, WIDTH))


def report(kind: str, sizes: Iterable[int]) -> None:
    case = unconstrained(kind)
    runs = 3 if kind == "random" else 1
    free = time_case(case, "time_beams", runs=runs, batch=BATCH)
    line(
        CATALOGS[kind],
        "no trie",
        f"{free.floor_us:,.0f}",
        f"{free.us:,.0f}",
        f"{free.floors:.2f}",
        "",
        "",
        "",
    )
    case = replace(case, settings={"beam_width": WIDTH})
    for items in sizes:
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "bench.trie"))
            subprocess.check_output([BIN / "tools/bench/time_trie", kind, str(items), path])
            ours = time_case(case, "time_beams", runs=runs, batch=BATCH, trie=path)
        peer_us = time_transformers(items) if kind == "random" and items <= 10**7 else None
        line(
            CATALOGS[kind],
            f"{items:,}",
            f"{ours.floor_us:,.0f}",
            f"{ours.us:,.0f}",
            against(ours.floors, ours.floors <= 2),
            against(ours.floors / free.floors, ours.floors <= free.floors),
            f"{peer_us:,.0f}" if peer_us else "",
            f"{peer_us / ours.us:.0f}" if peer_us else "",
        )


def beams() -> None:
    table(f"A whole beam step: batch {BATCH}, width {WIDTH}, one thread (us)", COLUMNS)
    for kind in CATALOGS:
        report(kind, (10**power for power in range(4, 8)))
    print(
        "\nThe masses are the log-normalisers of the live beams' rows. Steps with and without a"
        "\ntrie are compared through them. transformers' time is its prefix processor's alone."
    )


def huge_beams() -> None:
    table("A whole beam step over 100 million items (us)", COLUMNS)
    report("random", [10**8])
