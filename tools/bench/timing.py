"""Runs the timing programs on a case."""

import json
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import inputs

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "bazel-bin"
DTYPES = ("f32", "f16", "bf16")
BACKENDS = ("auto", "portable", "avx2", "avx512")
RUNS = 3


@dataclass(frozen=True)
class Case:
    rows: inputs.Rows
    settings: Mapping[str, float]
    prompt: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))
    mask: NDArray[np.uint8] = field(default_factory=lambda: np.empty(0, np.uint8))


@dataclass(frozen=True)
class Timing:
    """Microseconds for one row."""

    us: float
    floor_us: float = 0
    backend: str = ""
    tokens: float = 1

    @property
    def floors(self) -> float:
        return self.us / self.floor_us


def time_case(
    case: Case,
    program: str = "time_tombola",
    dtype: str = "f32",
    backend: str = "auto",
    runs: int = RUNS,
    **options: int | str,
) -> Timing:
    """The middle of several runs. workload.h describes the options."""
    with tempfile.TemporaryDirectory() as folder:
        arguments: dict[str, object] = {
            "logits": Path(folder, "logits"),
            "vocab_size": case.rows.shape[1],
            "dtype": DTYPES.index(dtype),
            "backend": BACKENDS.index(backend),
            **case.settings,
            **options,
        }
        inputs.save(case.rows, dtype, Path(folder, "logits"))
        for name, values in (("prompt", case.prompt), ("mask", case.mask)):
            if values.size:
                arguments[name] = path = Path(folder, name)
                values.tofile(path)
        command = [str(BIN / "tools/bench" / program), *(f"{k}={v}" for k, v in arguments.items())]
        timings = [Timing(**json.loads(subprocess.check_output(command))) for _ in range(runs)]
    return sorted(timings, key=lambda timing: timing.us)[runs // 2]


def time_served() -> list[dict[str, str | float]]:
    programs = (
        "tools/bench/served/served_bench",
        "server/tombolad",
        "tools/bench/served/echo_server",
    )
    output = subprocess.check_output([BIN / program for program in programs])
    return [json.loads(line) for line in output.splitlines()]
