"""Runs the scripts that need torch, under the Python that has it."""

import subprocess

from timing import ROOT


def run_with_torch(script: str, *arguments: object) -> str:
    """Returns what it prints."""
    prefix = subprocess.check_output([ROOT / "tools/toolchain/install", "models"], text=True)
    command = [f"{prefix.strip()}/bin/python3", "-B", ROOT / "tools/bench" / script, *arguments]
    return subprocess.check_output([*map(str, command)], text=True)


def shards() -> None:
    printed = run_with_torch("python_shards.py").splitlines()
    # Gloo announces its connections on standard output, from both ranks at once.
    print(*(text for text in printed if not text or text[0] in "#|"), sep="\n")
