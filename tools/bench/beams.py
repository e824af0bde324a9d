"""What a step of beam search costs, with a trie and without."""

import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

import inputs
import tombola
from tables import against, line, table
from timing import BIN, Case, Timing, time_case
from torch_scripts import run_with_torch
from trie_index import CATALOGS

BATCH, WIDTH, LENGTH, CODES = 2, 70, 8, 2048
ITEMS, WIDE_CODES, WIDE_VOCAB = 2_000_000, 8192, 151_936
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
            against(ours.floors, ours.floors <= 1.25),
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


def time_codes(
    folder: str,
    codes: int,
    vocab_size: int,
    width: int,
    softmax: str = "vocabulary",
    **options: str,
) -> Timing:
    """A search of 2 million items of three codes. Given room, each level has tokens of its own, at
    the vocabulary's end. A `filter` is "half" of the items, or "boosted" as well."""
    random = np.random.default_rng(7)
    spacing = codes if 3 * codes <= vocab_size else 0
    offsets = [vocab_size - codes - spacing * level for level in (2, 1, 0)]
    trie = tombola.Trie.build(random.integers(codes, size=(ITEMS, 3)), offsets=offsets)
    trie.save(path := f"{folder}/codes.trie")
    if "filter" in options:
        half = random.permutation(ITEMS)[: ITEMS // 2]
        boosts = random.random(len(half)) if options["filter"] == "boosted" else None
        options["filter"] = f"{folder}/half.filter"
        tombola.Filter.build(trie, half, boosts).save(options["filter"])
    rows = random.standard_normal((min(509, 2**23 // vocab_size), vocab_size), np.float32) * 2
    case = Case(rows, {"beam_width": width})
    count = width + len(rows)
    return time_case(
        case, "time_beams", "f32", "auto", 1, trie=path, rows=count, beam_softmax=softmax, **options
    )


def wide_beams() -> None:
    table(
        f"A step over three codes of {WIDE_CODES:,}, in a vocabulary of {WIDE_VOCAB:,} (us)",
        ["Beams", "Step", "x masses", "Softmax over the allowed", f"x that in {WIDE_CODES:,}"],
    )
    with tempfile.TemporaryDirectory() as folder:
        for width in (256, 1000):
            whole = time_codes(folder, WIDE_CODES, WIDE_VOCAB, width)
            large, small = (
                time_codes(folder, WIDE_CODES, vocab_size, width, "allowed")
                for vocab_size in (WIDE_VOCAB, WIDE_CODES)
            )
            line(
                f"{width:,}",
                f"{whole.us:,.0f}",
                against(whole.floors, whole.floors <= 1.1),
                f"{large.us:,.0f}",
                against(large.us / small.us, large.us <= small.us),
            )


def filters() -> None:
    table(
        f"A whole search that may use half of {ITEMS:,} items of three codes (us)",
        ["Codes a level", "Beams", "No filter", "x that, filtered", "x that, with boosts"],
    )
    with tempfile.TemporaryDirectory() as folder:
        for codes, vocab_size, width in ((256, 768, 50), (WIDE_CODES, WIDE_CODES, 256)):
            half, boosted = (
                time_codes(folder, codes, vocab_size, width, filter=kind)
                for kind in ("half", "boosted")
            )
            ratios = against(half.floors, half.floors <= 1.2), f"{boosted.floors:.2f}"
            line(f"{codes:,}", width, f"{half.floor_us:,.0f}", *ratios)


def huge_beams() -> None:
    table("A whole beam step over 100 million items (us)", COLUMNS)
    report("random", [10**8])
