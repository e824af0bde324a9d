import itertools
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from user import (
    BARE,
    CACHE,
    CALLER,
    CHECKOUT,
    GPT2,
    MADE,
    PINNED,
    RELEASE,
    assert_asks_for_driver_525,
    assert_has_licences,
    assert_loads_on_a_fleet,
    assert_programs_work,
    assert_stands_alone,
    block,
    run,
    serving,
    shell,
)

DECODE = Path("tests/install/decode.py").absolute()
NEIGHBOURS = Path("tests/python/neighbours.py").absolute()


def site_of(env):
    (site,) = env.glob("lib/python3*/site-packages")
    return site


def assert_installed(env):
    site = site_of(env)
    assert (site / f"tombola-{RELEASE}.dist-info").is_dir()
    assert_programs_work(env / "bin")
    assert_stands_alone(site / "tombola", site / "tombola.libs", site / "tombola_programs")
    assert_has_licences(site / "tombola.libs/licenses")
    with serving(env / "bin/tombolad", "--listen=127.0.0.1:0") as server:
        for address in ([], [server.address]):
            tokens, _, maps = run(env / "bin/python", DECODE, GPT2, *address).partition("\n")
            assert json.loads(tokens) == PINNED
            assert ("/libgrpc-" in maps) == bool(address)
            assert str(CACHE) not in maps


def test_the_wheel_gives_the_package_and_both_commands(env):
    assert_installed(env)


def test_the_wheel_has_the_vllm_plugin(env):
    find = "entry_points(group='vllm.general_plugins')['tombola'].load()"
    code = f"from importlib.metadata import entry_points; print({find}.__module__)"
    assert run(env / "bin/python", "-c", code).strip() == "tombola_vllm"
    assert (site_of(env) / "tombola_vllm/hooks.py").is_file()


def test_every_module_and_command_has_code_for_each_gpu_from_cuda_12_8(env):
    site = site_of(env)
    modules = list(site.glob("tombola/*.so"))
    assert modules
    for file in (*modules, site / "tombola_programs/tombola", site / "tombola_programs/tombolad"):
        assert_loads_on_a_fleet(file)
    assert_asks_for_driver_525(env / "bin/tombola")
    assert_has_licences(site / "tombola.libs/licenses", "cuda-runtime")


def test_the_tag_is_the_newest_glibc_that_any_file_asks_for(env):
    files = [*site_of(env).glob("tombola*/*.so*"), *site_of(env).glob("tombola_programs/tombola*")]
    versions = run("readelf", "-V", *files)
    newest = max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", versions)))
    # Every distribution with such a glibc has the libgcc of GCC 7 or later.
    assert max(map(int, re.findall(r"Name: GCC_(\d+)", versions))) <= 7
    (wheel,) = MADE.glob("dist/*.whl")
    assert f"-cp311-abi3-manylinux_2_{newest}_" in wheel.name


@pytest.mark.parametrize("abi", ["cp310", "cp311", "cp314", "cp313t", "cp314t"])
def test_pip_takes_it_for_cpython_3_11_and_later_with_the_gil(env, folder, abi):
    (wheel,) = MADE.glob("dist/*.whl")
    target = [f"--abi={abi}", f"--python-version={abi[2:5]}", "--no-index", "--no-deps"]
    # This pip, unlike that of an older system's Python, knows of free threading.
    command = [sys.executable, "-m", "pip", "download", *target, wheel]
    taken = abi in ("cp311", "cp314")
    printed = run(*command, cwd=folder, status=0 if taken else 1)
    assert taken or "not a supported wheel" in printed


def test_a_command_ends_quietly_when_its_reader_has_gone(env):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        done = subprocess.run([env / "bin/tombola", "--help"], stdout=pipe, check=False)
    assert done.returncode == -signal.SIGPIPE


@pytest.mark.parametrize("order", list(itertools.permutations(["tombola", "grpcio"])), ids="-".join)
def test_it_works_beside_pips_grpcio(env, address, order):
    assert run(env / "bin/python", NEIGHBOURS, address, *order).split() == [*order] * 2


@pytest.mark.parametrize("order", ["tombola torch grpcio", "grpcio torch tombola"])
def test_it_works_in_another_python_beside_torch_and_a_shared_grpc(env, folder, address, order):
    for part in site_of(env).glob("tombola*"):
        (folder / part.name).symlink_to(part)
    command = [os.environ["TORCH_PYTHON"], "-B", NEIGHBOURS, address, *order.split()]
    assert run(*command, env={**BARE, "PYTHONPATH": str(folder)}).split() == order.split() * 2


def processes_naming(text):
    return subprocess.run(
        ["grep", "-lsFf", "-", *Path("/proc").glob("[0-9]*/cmdline")],
        input=text,
        capture_output=True,
        text=True,
        check=False,
    ).stdout


def test_pip_builds_from_a_git_url_and_leaves_nothing_behind(folder):
    """The clone has the work in progress. The build is the quickest, since it starts cold."""
    clone, scratch = folder / "clone", folder / "scratch"
    scratch.mkdir()
    shell(
        f"""tools/copy-checkout {clone}
        git init --quiet {clone}
        git -C {clone} add --all
        git -C {clone} -c user.name=test -c user.email= commit --quiet --no-gpg-sign -m test""",
        CHECKOUT,
    )
    flags = "--config=no_cuda --compilation_mode=fastbuild --spawn_strategy=local"
    env = {**CALLER, "CHECKOUT": str(clone), "TMPDIR": str(scratch), "TOMBOLA_BAZEL_FLAGS": flags}
    shell(block("install", "git+file"), folder, env)
    assert processes_naming(str(scratch)) == ""
    assert list(scratch.iterdir()) == []
    assert_installed(folder / "env")
    assert "cuda" not in run(folder / "env/bin/tombolad", "--version")
