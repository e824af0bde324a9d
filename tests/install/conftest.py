import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("user")

from user import MADE, RELEASE, block, serving, shell  # noqa: E402


@pytest.fixture(scope="session")
def new_folder():
    """Makes folders that have `dist`. Bazel's own temporary folder is in the build's cache."""
    with tempfile.TemporaryDirectory() as parent:

        def make():
            folder = Path(tempfile.mkdtemp(dir=parent)).resolve()
            (folder / "dist").symlink_to(MADE / "dist")
            return folder

        yield make


@pytest.fixture
def folder(new_folder):
    return new_folder()


@pytest.fixture(scope="session")
def prefix(new_folder):
    """The unpacked archive."""
    folder = new_folder()
    printed = shell(block("install", "tar xf"), folder)
    assert printed.splitlines()[0] == block("install", "draw version", "text").splitlines()[0]
    return folder / f"tombola-{RELEASE}"


@pytest.fixture(scope="session")
def address(prefix):
    with serving(prefix / "bin/tombolad", "--listen=127.0.0.1:0") as server:
        yield server.address
