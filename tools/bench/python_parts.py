"""The parts that run under the Python that has torch, with the package on its path."""

import os
import subprocess
import sys

from timing import BIN, ROOT


def run_with_torch(script: str) -> None:
    prefix = subprocess.check_output(
        [ROOT / "tools/toolchain/install", "models"], text=True
    ).strip()
    sys.stdout.flush()
    subprocess.check_call(
        [f"{prefix}/bin/python3", "-B", ROOT / "tools/bench" / script],
        env={**os.environ, "PYTHONPATH": str(BIN / "client/python/site")},
    )


def python() -> None:
    run_with_torch("python_overhead.py")


def shards() -> None:
    run_with_torch("python_shards.py")
