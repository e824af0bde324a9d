import re
import shutil

import pytest

from user import CACHE, CALLER, RELEASE, block, run, shell

MODULES = ["tombola", "tombola_static", "tombola_grpc", "tombola_grpc_static"]
SOURCES = {"main.c": "cc", "host.cc": "c++"}
TOKENS = block("c", "3 1", "text").replace("\n", " \n")


@pytest.fixture
def project(prefix, folder):
    (folder / prefix.name).symlink_to(prefix)
    (folder / "main.c").write_text(block("c", "tombola_sample(", "c"))
    (folder / "batch.c").write_text(block("c", "tombola_run(", "c"))
    (folder / "CMakeLists.txt").write_text(block("c", "project", "cmake"))
    for name in ("host.cc", "own_libraries.c"):
        shutil.copy(f"tests/install/{name}", folder)
    return folder


def compile_with(module, arguments, project):
    env = {**CALLER, "PKG_CONFIG_PATH": f"{project}/tombola-{RELEASE}/lib/pkgconfig"}
    shell(f"{arguments} $(pkg-config --cflags --libs '{module} = {RELEASE}') -o draw", project, env)
    return project / "draw"


def assert_draws(program, module, address):
    assert run(program) == TOKENS
    if "grpc" in module:
        assert run(program, address) == TOKENS
    loaded = run("ldd", program)
    assert str(CACHE) not in loaded
    assert (f"lib{module.removesuffix('_static')}.so.1" in loaded) != module.endswith("_static")


@pytest.mark.parametrize("word", ["PKG_CONFIG_PATH", "cmake"])
def test_the_pages_builds_print_its_tokens(project, word):
    assert shell(block("c", word), project).endswith(TOKENS)


def test_the_pages_batch_prints_what_it_shows(project):
    program = compile_with("tombola", "cc -Wall -Wextra -Werror batch.c", project)
    assert run(program) == block("c", "sequence", "text")


@pytest.mark.parametrize("module", MODULES)
@pytest.mark.parametrize("source", SOURCES)
def test_pkg_config_links(project, source, module, address):
    assert_draws(compile_with(module, f"{SOURCES[source]} {source}", project), module, address)


def test_cmake_links_each_library_from_each_language(project, address):
    programs = {
        f"{source[:4]}_{module}": (source, module) for source in SOURCES for module in MODULES
    }
    lines = ["cmake_minimum_required(VERSION 3.16)", "project(all C CXX)"]
    lines += [f"find_package(Tombola {RELEASE} EXACT REQUIRED)", "find_package(Tombola REQUIRED)"]
    lines += ["find_package(Tombola 0.1 REQUIRED)"]
    for name, (source, module) in programs.items():
        lines += [f"add_executable({name} {source})"]
        lines += [f"target_link_libraries({name} PRIVATE Tombola::{module})"]
    (project / "CMakeLists.txt").write_text("\n".join(lines))
    shell(
        f"cmake -B out -DCMAKE_PREFIX_PATH=$PWD/tombola-{RELEASE}; cmake --build out -j2", project
    )
    for name, (_, module) in programs.items():
        assert_draws(project / "out" / name, module, address)


@pytest.mark.parametrize("version", ["0.999", "1"])
def test_cmake_refuses_it_for_a_later_release(project, prefix, version):
    (project / "CMakeLists.txt").write_text(
        f"project(p NONE)\nfind_package(Tombola {version} REQUIRED)"
    )
    command = ["cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}"]
    assert f"version: {RELEASE}" in run(*command, cwd=project, env=CALLER, status=1)


@pytest.mark.parametrize("module", ["tombola_grpc", "tombola_grpc_static"])
def test_a_programs_own_grpc_and_openssl_are_never_called(project, prefix, module, address):
    """They come first in the search, under the names that the bundled files had."""
    bundled = [*prefix.glob("lib/tombola/libgrpc-*"), *prefix.glob("lib/tombola/libcrypto-*")]
    names = [re.sub(r"-\w{8}", "", path.name) for path in bundled]
    for name in names:
        shell(f"cc -shared -fPIC own_libraries.c -Wl,-soname,{name} -o {name}", project)
    own = f"-Wl,--no-as-needed,-rpath,{project} {' '.join(names)}"
    program = compile_with(module, f"c++ host.cc {own}", project)
    assert run("ldd", program).count(f"=> {project}/lib") == 2
    assert_draws(program, module, address)
