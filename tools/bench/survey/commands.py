"""The command line's start-up and file reading, each beside `cat` on the same files."""

import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from survey.sizes import Size, many_rows
from timing import BIN

#: Writes its files to a folder, and returns the arguments; those that are paths are read.
Command = Callable[[Size, Path], list[str | Path]]


def sample_npy(size: Size, folder: Path) -> list[str | Path]:
    np.save(path := folder / "rows.npy", many_rows(size.batch, 32_000))
    return ["sample", path]


def decode_safetensors(size: Size, folder: Path) -> list[str | Path]:
    rows = many_rows(size.batch, 32_000, np.float16)
    tensor = {"dtype": "F16", "shape": rows.shape, "data_offsets": [0, rows.nbytes]}
    header = json.dumps({"logits": tensor}).encode()
    path = folder / "rows.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header + rows.tobytes())
    return ["decode", path]


def name_tokens(size: Size, folder: Path) -> list[str | Path]:
    np.save(row := folder / "row.npy", size.rows[0].astype(np.float64))
    names = folder / "vocab.json"
    names.write_text(json.dumps({f"word{token}": token for token in range(size.vocab)}))
    return ["sample", row, "--tokenizer", names]


def build_trie(size: Size, folder: Path) -> list[str | Path]:
    path = folder / "items.txt"
    path.write_text("".join(f"{' '.join(map(str, item))}\n" for item in size.catalog.tolist()))
    return ["trie", "build", path, "-o", str(folder / "items.trie")]


COMMANDS: dict[str, Command] = {
    "CLI: `sample`, 1,024 rows of .npy": sample_npy,
    "CLI: `decode`, 1,024 rows of .safetensors": decode_safetensors,
    "CLI: an f64 row, and a tokenizer": name_tokens,
    "CLI: `trie build`, 1M lines": build_trie,
}


def time_program(command: list[str | Path]) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return (time.perf_counter() - began) * 1e6


def time_command(arguments: list[str | Path], passes: int) -> tuple[float, float, int]:
    """Microseconds for the command and for its floor, and the bytes of its files."""
    files = [path for path in arguments if isinstance(path, Path)]
    programs: list[list[str | Path]] = [[BIN / "bin/tombola", *arguments], ["cat", *files]]
    us, floor_us = np.min([[*map(time_program, programs)] for _ in range(passes)], axis=0)
    return us, floor_us, sum(path.stat().st_size for path in files)
