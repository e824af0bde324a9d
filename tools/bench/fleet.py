"""Servers on loopback, and `tombola load` against them."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from timing import BIN

Figures = dict[str, Any]


class Server:
    def __init__(self, address: str, flags: tuple[str, ...]) -> None:
        command = [f"{BIN}/bin/tombolad", f"--listen={address}", "--log-level=error", *flags]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        self.address = self.process.stdout.readline().split()[-1]

    def stat(self, field: int) -> int:
        """Fields are numbered as in proc(5)."""
        return int(Path(f"/proc/{self.process.pid}/stat").read_text().split()[field - 1])

    def cpu_seconds(self) -> float:
        return (self.stat(14) + self.stat(15)) / os.sysconf("SC_CLK_TCK")

    def resident_mib(self) -> float:
        return self.stat(24) * os.sysconf("SC_PAGESIZE") / (1 << 20)


@contextmanager
def serving(address: str = "127.0.0.1:0", *flags: str) -> Iterator[Server]:
    server = Server(address, flags)
    with server.process:
        try:
            yield server
        finally:
            server.process.kill()


@contextmanager
def socket_addresses(count: int) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield [f"unix:{folder}/{number}" for number in range(count)]


class Load:
    def __init__(self, address: str, flags: tuple[str, ...]) -> None:
        command = [f"{BIN}/bin/tombola", "load", "--json", f"--server={address}", *flags]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )

    def await_progress(self, word: str) -> None:
        assert self.process.stderr
        if not any(word in line for line in self.process.stderr):
            raise RuntimeError("tombola load ended early")

    def figures(self) -> Figures:
        """Waits for the end. Any error or wrong token stops the benchmark."""
        output, notes = self.process.communicate()
        if self.process.returncode:
            raise RuntimeError(f"tombola load failed: {notes}")
        figures: Figures = json.loads(output)
        return figures


@contextmanager
def loading(address: str, *flags: str) -> Iterator[Load]:
    load = Load(address, flags)
    with load.process:
        try:
            yield load
        finally:
            load.process.kill()


def run_load(address: str, *flags: str) -> Figures:
    with loading(address, *flags) as load:
        return load.figures()
