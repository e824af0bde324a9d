"""The parts that run under the Python that has torch, with the package on its path."""

import os
import subprocess

from timing import BIN, ROOT


def python_with_torch() -> str:
    prefix = subprocess.check_output([ROOT / "tools/toolchain/install", "models"], text=True)
    return f"{prefix.strip()}/bin/python3"


def run_with_torch(script: str) -> None:
    printed = subprocess.check_output(
        [python_with_torch(), "-B", ROOT / "tools/bench" / script],
        env={**os.environ, "PYTHONPATH": str(BIN / "client/python/site")},
        text=True,
    )
    # Gloo announces its connections on standard output.
    print(*(text for text in printed.splitlines() if not text.startswith("[Gloo]")), sep="\n")


def python() -> None:
    run_with_torch("python_overhead.py")


def shards() -> None:
    run_with_torch("python_shards.py")
