"""What a trie costs to build, keep, open and walk."""

import json
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from tables import against, line, table
from timing import BIN

CATALOGS = {"random": "8 codes of 2,048", "names": "skewed names over 128,256"}
COLUMNS = [
    "Catalog",
    "Items",
    "Build (s)",
    "Peak with the input (GB)",
    "Bytes an item",
    "Open (ms)",
    "One read of it (ms)",
    "Walk (ns a row)",
]
# Seconds, GB and bytes an item.
TARGETS = {("random", 10**7): (2, 0.8, 24), ("random", 10**8): (None, 10, None)}


def report(title: str, cases: Iterable[tuple[str, int]]) -> None:
    table(title, COLUMNS)
    for kind, items in cases:
        with tempfile.TemporaryDirectory() as folder:
            command = [BIN / "tools/bench/time_trie", kind, str(items), Path(folder, "bench.trie")]
            found = json.loads(subprocess.check_output(list(map(str, command))))
        costs = (found["build_s"], found["peak_bytes"] / 1e9, found["bytes"] / items)
        targets = TARGETS.get((kind, items), (None, None, None))
        line(
            CATALOGS[kind],
            f"{items:,}",
            *(
                against(cost, target is None or cost <= target, digits)
                for cost, target, digits in zip(costs, targets, (3, 3, 1), strict=True)
            ),
            f"{found['open_s'] * 1e3:.2f}",
            f"{found['read_s'] * 1e3:.2f}",
            f"{found['walk_ns']:.0f}",
        )


def tries() -> None:
    report("A trie's index", ((kind, 10**power) for kind in CATALOGS for power in range(4, 8)))


def huge_trie() -> None:
    report("A trie of 100 million items", [("random", 10**8)])
