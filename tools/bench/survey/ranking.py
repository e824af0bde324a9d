"""Measures every feature and command, and prints them as one table."""

import itertools
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import tombola
from fleet import serving, socket_addresses
from survey.commands import COMMANDS, time_command
from survey.features import FEATURES
from survey.interfaces import FromC, FromPython, Interface
from survey.script import Script
from survey.sizes import LARGE, MIDDLE, SMALL
from tables import line, table

SIZES = (SMALL, MIDDLE, LARGE)
PASSES = 5
#: Time may outgrow both the input's bytes and its floor by this much, as caches fill.
MOST_GROWTH = 2.5


@dataclass
class Figures:
    """Microseconds for one feature at one size."""

    us: float
    floor_us: float
    bytes: int
    beyond: dict[str, float] = field(default_factory=dict)  #: What other interfaces add.

    @property
    def floors(self) -> float:
        return self.us / self.floor_us

    def growth_from(self, smaller: "Figures") -> float:
        job = max(self.bytes / smaller.bytes, self.floor_us / smaller.floor_us)
        return self.us / smaller.us / job


def check_coverage() -> None:
    given = set().union(*(script(SMALL).settings_given() for script in FEATURES.values()))
    if missing := sorted(tombola.SETTINGS.keys() - given):
        sys.exit(f"no feature of the survey uses {', '.join(missing)}")


def time_script(script: Script, interfaces: dict[str, Interface], folder: Path) -> Figures:
    """The interfaces take turns, so that they meet the same noise, and must draw alike."""
    if any("begin" in parts for parts in script.steps):
        interfaces = {name: way for name, way in interfaces.items() if name != "served"}
    if script.catalog is not None:
        tombola.Trie.build(script.catalog).save(path := folder / "catalog.trie")
        for interface in interfaces.values():
            interface.put_trie(path)
    plays = [[way.play(script) for way in interfaces.values()] for _ in range(PASSES)]
    if len({tuple(tokens for _, tokens in play) for turn in plays for play in turn}) > 1:
        raise AssertionError("the interfaces drew different tokens")
    times = np.array([[[us for us, _ in play] for play in turn] for turn in plays])
    us = dict(zip(interfaces, np.median(times.min(axis=0), axis=1), strict=True))
    beyond = {name: other - us["C"] for name, other in us.items()}
    return Figures(us["C"], *interfaces["C"].time_floor(script), beyond)


def measure(word: str, address: str, folder: Path) -> dict[str, list[Figures]]:
    interfaces = {"C": FromC(), "Python": FromPython(), "served": FromC(address)}
    features = {
        name: [time_script(script(size), interfaces, folder) for size in SIZES]
        for name, script in FEATURES.items()
        if word in name
    }
    return features | {
        name: [Figures(*time_command(command(size, folder), PASSES)) for size in SIZES]
        for name, command in COMMANDS.items()
        if word in name
    }


def rounded(value: float | None) -> str:
    return "" if value is None else f"{value:,.{0 if abs(value) >= 100 else 1}f}"


def cells_of(figures: Figures) -> list[str]:
    return [*map(rounded, (figures.us, figures.beyond.get("Python"), figures.beyond.get("served")))]


def survey(word: str = "") -> None:
    """Only the features whose names hold `word`."""
    check_coverage()
    with (
        tempfile.TemporaryDirectory() as folder,
        socket_addresses(1) as (address,),
        serving(address, "--threads=1"),
    ):
        measured = measure(word, address, Path(folder))
    others = ["+ Python", "+ served"]
    table(
        "Every feature, furthest from its floor first (us a step, one thread)",
        ["Feature, at the large size", "Small", *others, "Large", *others, "Floor", "x floor"],
    )
    for name, sizes in sorted(measured.items(), key=lambda item: -item[1][-1].floors):
        small, _, large = sizes
        growth = max(b.growth_from(a) for a, b in itertools.combinations(sizes, 2))
        flag = f" **grows {growth:.1f} x**" if growth > MOST_GROWTH else ""
        distance = rounded(large.floors) + flag
        line(name, *cells_of(small), *cells_of(large), rounded(large.floor_us), distance)
