"""Reads and edits ELF files, through binutils, ldd and patchelf."""

import os
import re
import subprocess
from pathlib import Path

# Every Linux with glibc has these, and a process can have only one of each.
_SYSTEM = re.compile(r"(ld-.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|gcc_s))\.so")


def run(*command: str | Path) -> str:
    # The caller's own search path must not choose what is bundled.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LD_")}
    return subprocess.check_output(command, text=True, env=environment)


def is_system(name: str) -> bool:
    return bool(_SYSTEM.match(name))


def loaded_by(file: Path) -> dict[str, Path]:
    """Every library that the file loads, directly or not, under the name by which it is needed."""
    found = re.findall(r"^\t(\S+) => (.+?)(?: \(0x\w+\))?$", run("ldd", file), re.MULTILINE)
    if missing := [name for name, path in found if path == "not found"]:
        raise SystemExit(f"tombola: {file} needs {', '.join(missing)}, which cannot be found")
    return {name: Path(path).resolve() for name, path in found}


def needed_by(file: Path) -> list[str]:
    return run("patchelf", "--print-needed", file).split()


def search_path(file: Path) -> list[Path]:
    folders = run("patchelf", "--print-rpath", file).rstrip("\n").split(":")
    return [Path(folder) for folder in folders if folder.startswith("/")]


def exported_by(file: Path) -> set[str]:
    listing = run("nm", "--dynamic", "--defined-only", "--format=posix", file)
    symbols = (line.split() for line in listing.splitlines())
    # Absolute symbols name versions.
    return {name.partition("@")[0] for name, kind, *_ in symbols if kind != "A"}


def glibc_needed_by(file: Path) -> int:
    """The N of the oldest glibc 2.N that has every symbol version which the file asks for."""
    needs = run("readelf", "--version-info", "--wide", file).partition("Version needs section")[2]
    minors = [int(minor) for minor in re.findall(r"Name: GLIBC_2\.(\d+)", needs)]
    # This version names a kind of relocation, which the loader has known since 2.36.
    return max([*minors, 36 if "GLIBC_ABI_DT_RELR" in needs else 0])
