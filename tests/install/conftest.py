import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("user")

from user import MADE, RELEASE, block, serving, shell  # noqa: E402

PINS = Path("tests/install/requirements.txt").absolute()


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
    printed = shell(block("install", "--version"), folder)
    assert printed.splitlines()[0] == block("install", "draw version", "text").splitlines()[0]
    return folder / f"tombola-{RELEASE}"


@pytest.fixture(scope="session")
def env(new_folder):
    """A virtual environment that has the wheel, and what the tests run beside it."""
    folder = new_folder()
    assert shell(block("install", ".whl"), folder).endswith(f"\n{RELEASE}\n")
    shell(f"env/bin/pip install --constraint {PINS} grpcio pytest", folder)
    return folder / "env"


@pytest.fixture(scope="session")
def address(prefix):
    with serving(prefix / "bin/tombolad", "--listen=127.0.0.1:0") as server:
        yield server.address
