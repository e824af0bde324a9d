"""Makes the archive of programs, libraries and headers, which works wherever it is unpacked."""

import argparse
import os
import platform
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

import elf
from bundling import bundle, install
from checkout import ROOT, built, release
from share import fill_share

# Each library, and the package that builds its shared form.
LIBRARIES = {"tombola": "client", "tombola_grpc": "client/served"}
SYSTEM_LIBRARIES = ["-lm", "-ldl", "-lrt", "-pthread"]
RELEASE = release()
MAJOR = RELEASE.partition(".")[0]
# Rises with each release in which a public struct has grown.
SOVERSION = 1


class Form(Template):
    """Both pkg-config and CMake use the dollar sign."""

    delimiter = "@"


def fill(form: str, target: Path, **values: str) -> None:
    text = Form((ROOT / "tools/package/forms" / form).read_text())
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(text.substitute(values, release=RELEASE, major=MAJOR, soversion=SOVERSION))


def add_headers(tree: Path) -> None:
    for header in ROOT.glob("c*/include/tombola/*.h"):
        install(header, tree / "include/tombola" / header.name, 0o644)


def add_shared_library(source: Path, lib: Path) -> Path:
    library = install(source, lib / f"{source.name}.{RELEASE}")
    (lib / f"{source.name}.{SOVERSION}").symlink_to(library.name)
    (lib / source.name).symlink_to(f"{source.name}.{SOVERSION}")
    return library


def add_descriptions(lib: Path, shared: dict[str, Path]) -> None:
    """The files for pkg-config and CMake. A static library needs what its shared form does."""
    targets = []
    for name, library in shared.items():
        needed = [each for each in elf.needed_by(library) if not elf.is_system(each)]
        paths = [f"${{libdir}}/tombola/{each}" for each in needed]
        search = ["-Wl,-rpath,${libdir}/tombola"] if needed else []
        modules = {
            name: ["-L${libdir}", "-Wl,-rpath,${libdir}", f"-l{name}"],
            f"{name}_static": [f"${{libdir}}/lib{name}.a", *paths, *search, *SYSTEM_LIBRARIES],
        }
        for module, flags in modules.items():
            fill("module.pc", lib / f"pkgconfig/{module}.pc", name=module, libs=" ".join(flags))
        targets.append(f"_tombola_import({' '.join([name, *needed])})")
    cmake = lib / "cmake/Tombola"
    fill("TombolaConfig.cmake", cmake / "TombolaConfig.cmake", targets="\n".join(targets))
    fill("TombolaConfigVersion.cmake", cmake / "TombolaConfigVersion.cmake")


def add_binaries(outputs: Path, tree: Path) -> None:
    lib = tree / "lib"
    programs = [install(path, tree / "bin" / path.name) for path in outputs.glob("bin/tombola*")]
    shared = {
        name: add_shared_library(outputs / package / f"lib{name}.so", lib)
        for name, package in LIBRARIES.items()
    }
    notices = tree / "share/tombola/licenses"
    names = bundle(outputs, programs, [*shared.values()], lib / "tombola", notices)
    for name, library in shared.items():
        elf.run("patchelf", "--set-soname", f"lib{name}.so.{SOVERSION}", library)
        static = install(outputs / f"tools/package/lib{name}.a", lib / f"lib{name}.a", 0o644)
        names.rename_symbols(static)
    add_descriptions(lib, shared)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/package/archive", description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default="dist")
    folder = parser.parse_args().folder
    archive = folder.absolute() / f"tombola-{RELEASE}-linux-{platform.machine()}.tar.gz"
    targets = ["//:programs"]
    for name, package in LIBRARIES.items():
        targets += [f"//{package}:lib{name}.so", f"//tools/package:lib{name}"]
    os.umask(0o022)
    folder.mkdir(parents=True, exist_ok=True)
    with built(targets, keep=True) as outputs, TemporaryDirectory() as staging:
        tree = Path(staging, f"tombola-{RELEASE}")
        add_headers(tree)
        fill_share(tree / "share/tombola")
        add_binaries(outputs, tree)
        anonymous = ["--sort=name", "--owner=0", "--group=0", "--numeric-owner"]
        elf.run("tar", *anonymous, "-C", staging, "-czf", archive, tree.name)
    print(archive)


if __name__ == "__main__":
    main()
