"""What a user who has only the packages does with them."""

import contextlib
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from manual import texts

MADE = Path(os.environ["MADE"])
CHECKOUT = Path(os.environ["CHECKOUT"])
TYPES_H = (CHECKOUT / "core/include/tombola/types.h").read_text()
RELEASE = re.search(r'#define TOMBOLA_VERSION "(.+)"', TYPES_H)[1]
CACHE = Path(os.environ["TORCH_PYTHON"]).parents[2]
GPT2 = Path("tests/data/gpt2.npy").absolute()
# The README's text, from seed 7 at temperature 0.8 and top-p 0.9.
PINNED = [317, 1263, 2330, 6056, 373, 7348, 13, 383, 4512, 550, 3804, 1811, 4608, 4058, 286, 340]
PATIENCE = 800
ZSTANDARD_MAGIC = b"\x28\xb5\x2f\xfd"

CALLER = dict(
    os.fsdecode(entry).split("=", 1)
    for entry in (MADE / "environment").read_bytes().split(b"\0")[:-1]
)
BARE = {"PATH": "/usr/local/bin:/usr/bin:/bin"}


def run(*command, cwd="/", env=BARE, status=0):
    """What the command prints on standard output, or on standard error if it is to fail."""
    done = subprocess.run(
        command, cwd=cwd, env=env, capture_output=True, text=True, timeout=PATIENCE, check=False
    )
    assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
    return done.stderr if status else done.stdout


def shell(script, cwd, env=CALLER):
    return run("bash", "-eo", "pipefail", "-c", script, cwd=cwd, env=env)


def block(page, word, language="sh"):
    (text,) = (text for text in texts(f"docs/{page}.md", language) if word in text)
    return text


@contextlib.contextmanager
def serving(*command):
    with subprocess.Popen(command, cwd="/", env=BARE, stdout=subprocess.PIPE, text=True) as server:
        try:
            server.address = re.search(r"listening on (\S+)", server.stdout.readline())[1]
            yield server
        finally:
            server.kill()


def decode(tombola, *flags):
    settings = ["--seed=7", "--temperature=0.8", "--top-p=0.9"]
    lines = run(tombola, "decode", GPT2, "--json", *settings, *flags).splitlines()
    return [json.loads(line)["token"] for line in lines]


def assert_programs_work(folder):
    for name in ("tombola", "tombolad"):
        first, built, usable = run(folder / name, "--version").splitlines()
        assert first == f"{name} {RELEASE} (draw version 1)"
        assert built.startswith("back ends built in: portable")
        assert usable.startswith("back ends usable here: portable")
    tombola = folder / "tombola"
    assert decode(tombola) == PINNED
    assert decode(tombola, "--spawn-server") == PINNED
    with serving(tombola, "serve", "--listen=127.0.0.1:0") as server:
        assert decode(tombola, "--server", server.address) == PINNED


def assert_stands_alone(*folders):
    """No file names a folder of the build, or loads from outside more than glibc and libgcc."""
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    contents = {file: file.read_bytes() for file in files if file.suffix != ".pyc"}
    # A checkout's path may be as common a word as /src, so it is sought with its folders.
    sources = [CHECKOUT / name for name in ("client/", "core/cpu", "server/", "tools/package")]
    for place in map(os.fsencode, (CACHE, "/execroot/", "/tombola-build-", *sources)):
        assert not [file for file, content in contents.items() if place in content], place
    binaries = [file for file, content in contents.items() if content.startswith(b"\x7fELF")]
    loaded = {Path(path).resolve() for path in re.findall(r"=> (.+) \(", run("ldd", *binaries))}
    assert any(path.name.startswith("libgrpc-") for path in loaded)
    outside = {path.name.partition(".so")[0] for path in loaded - {*map(Path.resolve, binaries)}}
    assert outside <= {"libc", "libdl", "libgcc_s", "libm", "libpthread", "libresolv", "librt"}


def assert_loads_on_a_fleet(file):
    """It has code for each GPU from sm_80 on, in forms that driver 525 can read."""
    cuobjdump = os.environ["CUOBJDUMP"]
    machine_code = re.findall(r"\.(sm_\d+)\.cubin", run(cuobjdump, "--list-elf", file))
    assert set(machine_code) == {"sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"}, file
    ptx = run(cuobjdump, "--dump-ptx", file)
    # CUDA 12.8 writes version 8.7 of PTX.
    assert set(re.findall(r"^\.(?:version|target) (\S+)", ptx, re.MULTILINE)) == {"8.7", "sm_90"}
    # Drivers before CUDA 12.4 cannot unpack Zstandard, which is nvcc's default from CUDA 13.
    with tempfile.TemporaryDirectory() as folder:
        run("objcopy", "--dump-section=.nv_fatbin=fatbin", file, "copy", cwd=folder)
        assert ZSTANDARD_MAGIC not in Path(folder, "fatbin").read_bytes(), file


def assert_asks_for_driver_525(tombola):
    """An empty file stands for the driver's library, so that no machine seems to have one."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "libcuda.so.1").touch()
        env = {**BARE, "LD_LIBRARY_PATH": folder}
        message = run(tombola, "sample", GPT2, "--backend=cuda", env=env, status=1)
    assert "CUDA 12, which needs driver 525 or later" in message


def assert_has_licences(folder, *more):
    lines = (folder / "INDEX").read_text().partition("\n\n")[2].splitlines()
    names = [line.split()[0] for line in lines]
    for part in ("grpc", "ssl", "protobuf-c", "microhttpd", "jansson", "xxhash", *more):
        assert any(part in name for name in names), part
    for name in names:
        assert any(text.stat().st_size for text in (folder / name).iterdir()), name
