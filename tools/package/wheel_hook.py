"""Hatchling's hook, which builds the wheel's content with Bazel."""

import os
import platform
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).parent))  # hatchling loads this file by its path

import elf
from bundling import bundle, install
from checkout import ROOT, built
from share import fill_share


def lay_out(outputs: Path, site: Path) -> list[Path]:
    """Fills `site` with the wheel's content, and returns its programs and libraries."""
    package = outputs / "client/python/site/tombola"
    for file in ROOT.glob("client/python/tombola_vllm/*.py"):
        install(file, site / "tombola_vllm" / file.name, 0o644)
    for file in filter(Path.is_file, package.rglob("*")):
        install(file, site / "tombola" / file.relative_to(package), 0o644)
    commands = site / "tombola_programs"
    install(ROOT / "tools/package/tombola_programs.py", commands / "__init__.py", 0o644)
    programs = [install(path, commands / path.name) for path in outputs.glob("bin/tombola*")]
    libraries = site / "tombola.libs"
    modules = list(site.glob("tombola/*.so"))
    bundle(outputs, programs, modules, libraries, libraries / "licenses")
    return [*programs, *modules, *libraries.glob("*.so*")]


def platform_tag(binaries: list[Path]) -> str:
    """PEP 600's tag for files that ask the system for nothing but glibc and libgcc.

    auditwheel cannot work it out: it takes the symbol versions of the bundled libstdc++ to be
    asked of the system's.
    """
    return f"manylinux_2_{max(map(elf.glibc_needed_by, binaries))}_{platform.machine()}"


class BazelHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise SystemExit("tombola: there is no editable install; use tools/python instead")
        if "t" in sys.abiflags:
            raise SystemExit("tombola: a free-threaded Python cannot load it; use one with the GIL")
        self.staging = TemporaryDirectory(prefix="tombola-wheel-")
        site, share = Path(self.staging.name, "site"), Path(self.staging.name, "share")
        # pip builds in a clone that it then deletes, which would orphan a server and its outputs.
        keep = "TOMBOLA_KEEP_BUILD" in os.environ
        with built(["//:programs", "//client/python"], keep=keep) as outputs:
            binaries = lay_out(outputs, site)
        fill_share(share)
        build_data["force_include"] = {str(at): at.name for at in site.iterdir()}
        build_data["shared_data"] = {
            str(file): f"share/tombola/{file.relative_to(share)}"
            for file in filter(Path.is_file, share.rglob("*"))
        }
        build_data["pure_python"] = False
        build_data["tag"] = f"cp311-abi3-{platform_tag(binaries)}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.staging.cleanup()
