"""Makes built files independent of this machine, by giving them copies of their libraries.

A program has its process to itself. A library of ours is a guest in one that may have its own
libstdc++, gRPC or OpenSSL, of any version. The loader matches both files and symbols by name, so
what a guest needs gets new names for both, and the two sets never meet.
"""

import argparse
import hashlib
import os
import shutil
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import NamedTemporaryFile

import elf
import licences

_NOWHERE = b"/nonexistent"
_LINKER_SYMBOLS = {"_init", "_fini", "_edata", "_end", "__bss_start"}


class PrivateNames:
    """New names for some libraries and all that they export, which differ whenever they do."""

    def __init__(self, loaded: dict[str, Path]) -> None:
        private = {name: path for name, path in sorted(loaded.items()) if not elf.is_system(name)}
        digest = hashlib.sha256()
        symbols: set[str] = set()
        for path in private.values():
            digest.update(path.read_bytes())
            symbols |= elf.exported_by(path)
        for name in loaded.keys() - private.keys():
            symbols -= elf.exported_by(loaded[name])
        mark = digest.hexdigest()[:8]
        self._files = {name: name.replace(".so", f"-{mark}.so", 1) for name in private}
        self._symbols = "".join(f"{old} tb{mark}_{old}\n" for old in symbols - _LINKER_SYMBOLS)

    def of_file(self, name: str) -> str:
        return self._files.get(name, name)

    def rename_symbols(self, file: Path) -> None:
        with NamedTemporaryFile("w") as table:
            table.write(self._symbols)
            table.flush()
            if file.suffix == ".a":
                elf.run("objcopy", "-D", f"--redefine-syms={table.name}", file)
            else:
                elf.run("patchelf", "--rename-dynamic-symbols", table.name, file)

    def apply(self, file: Path) -> None:
        renamed = [name for name in elf.needed_by(file) if name in self._files]
        if renamed or file.name in self._files.values():
            self.rename_symbols(file)
        if renamed:
            pairs = (("--replace-needed", name, self._files[name]) for name in renamed)
            elf.run("patchelf", *(word for pair in pairs for word in pair), file)


def install(source: Path, target: Path, mode: int = 0o755) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    target.chmod(mode)
    return target


def _loaded_by(files: Iterable[Path]) -> dict[str, Path]:
    return {name: path for file in files for name, path in elf.loaded_by(file).items()}


def _forget(prefixes: set[Path], file: Path) -> None:
    """OpenSSL and others name folders of their prefix, and would load settings and code there."""
    content = file.read_bytes()
    for prefix in map(os.fsencode, prefixes):
        if len(prefix) >= len(_NOWHERE):
            content = content.replace(prefix, _NOWHERE.ljust(len(prefix), b"/"))
    file.write_bytes(content)


def _look_in(folder: Path, file: Path) -> None:
    if all(map(elf.is_system, elf.needed_by(file))):
        elf.run("patchelf", "--remove-rpath", file)
    else:
        # Unlike a RUNPATH, an RPATH comes before LD_LIBRARY_PATH.
        path = "$ORIGIN/" + os.path.relpath(folder, file.parent)
        elf.run("patchelf", "--force-rpath", "--set-rpath", path, file)


def bundle(
    outputs: Path, programs: Sequence[Path], guests: Sequence[Path], folder: Path, notices: Path
) -> PrivateNames:
    """Edits the files in place, and puts their libraries in `folder` and licences in `notices`.

    `outputs` is the bazel-bin of the build that made them.
    """
    ours = [*programs, *guests]
    prefixes = {path.parent for file in ours for path in elf.search_path(file)}
    libraries = {name: path for name, path in _loaded_by(ours).items() if not elf.is_system(name)}
    names = PrivateNames(_loaded_by(guests))
    licences.collect(ours, libraries.values(), prefixes, outputs, notices)
    copies = [install(path, folder / names.of_file(name)) for name, path in libraries.items()]

    def detach(file: Path) -> None:
        elf.run("strip", "--strip-unneeded", file)
        _forget(prefixes, file)
        names.apply(file)
        if file in copies:
            elf.run("patchelf", "--set-soname", file.name, file)
        _look_in(folder, file)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(detach, ours + copies))
    return names


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Bundles programs, in FOLDER/{lib,licenses}.")
    parser.add_argument("outputs", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("programs", type=Path, nargs="+")
    arguments = parser.parse_args()
    folder = arguments.folder
    bundle(arguments.outputs, arguments.programs, [], folder / "lib", folder / "licenses")
