import re
import shutil
import tarfile

import pytest

from user import (
    CHECKOUT,
    MADE,
    RELEASE,
    assert_asks_for_driver_525,
    assert_has_licences,
    assert_loads_on_a_fleet,
    assert_programs_work,
    assert_stands_alone,
    run,
)


def symbols(*arguments):
    listing = run("nm", "--defined-only", "--format=posix", *arguments)
    return set(re.findall(r"^(\S+) [^A] ", listing, re.MULTILINE))


def test_the_programs_work_after_a_move_and_through_links(prefix, folder):
    moved = shutil.copytree(prefix, folder / "two wörds", symlinks=True)
    for program in (moved / "bin").iterdir():
        (folder / program.name).symlink_to(program)
    assert_programs_work(folder)
    assert_stands_alone(moved)


def test_every_program_and_library_has_code_for_each_gpu_from_cuda_12_8(prefix):
    libraries = [f"lib/libtombola{name}.{kind}" for name in ("", "_grpc") for kind in ("so", "a")]
    for name in ("bin/tombola", "bin/tombolad", *libraries):
        assert_loads_on_a_fleet(prefix / name)
    assert_asks_for_driver_525(prefix / "bin/tombola")


def test_anyone_can_read_it_and_only_its_owner_write():
    (path,) = MADE.glob("dist/*.tar.gz")
    with tarfile.open(path) as archive:
        members = [member for member in archive if not member.issym()]
    assert {(member.mode, member.uid, member.uname) for member in members} == {
        (0o644, 0, ""),
        (0o755, 0, ""),
    }


def test_it_has_the_schema_and_the_licences(prefix):
    share = prefix / "share/tombola"
    assert run("diff", "-r", CHECKOUT / "proto/tombola", share / "proto/tombola") == ""
    assert "Apache License" in (share / "LICENSE").read_text()
    assert_has_licences(share / "licenses", "cuda-runtime")


def test_it_has_the_pages_that_its_headers_name(prefix):
    headers = "".join(header.read_text() for header in prefix.glob("include/tombola/*.h"))
    pages = re.findall(r"docs/[\w-]+\.md", headers)
    assert pages
    for name in pages:
        assert (prefix / "share/tombola" / name).is_file()


@pytest.mark.parametrize("name", ["libtombola", "libtombola_grpc"])
def test_a_library_has_a_soname_and_exports_only_what_the_headers_declare(prefix, name):
    headers = "".join(header.read_text() for header in prefix.glob("include/tombola/*.h"))
    declared = set(re.findall(r"^TOMBOLA_API [^(]*\b(tombola_\w+)\(", headers, re.MULTILINE))
    shared = prefix / f"lib/{name}.so"
    assert "tombola_open" in declared
    assert symbols("--dynamic", shared) == declared
    assert symbols("--extern-only", prefix / f"lib/{name}.a") == declared
    assert f"soname: [{name}.so.1]" in run("readelf", "--dynamic", shared)
    assert shared.resolve().name == f"{name}.so.{RELEASE}"


def test_what_a_library_loads_has_only_private_names(prefix):
    assert str(prefix) not in run("ldd", prefix / "lib/libtombola.so")
    loaded = re.findall(rf"=> ({prefix}\S+)", run("ldd", prefix / "lib/libtombola_grpc.so"))
    assert all(re.search(r"-[0-9a-f]{8}\.so", path) for path in loaded)
    public = {name for name in symbols("--dynamic", *loaded) if not re.match(r"tb\w{8}_", name)}
    assert public <= {"_init", "_fini", "_edata", "_end", "__bss_start"}
