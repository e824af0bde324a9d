"""The manual as each package installs it: its links lead somewhere, and its commands run."""

import os
from pathlib import Path

import pytest

from manual import links
from user import BARE, CHECKOUT, block, run, shell

PAGES_TEST = Path("tests/docs/test_pages.py").absolute()
# The folders of the programs that some pages use as clients: grpcurl, openssl and curl.
CLIENTS = f"{os.environ['TOOLCHAIN']}/bin:{BARE['PATH']}"


@pytest.fixture(params=["prefix", "env"], ids=["archive", "wheel"])
def installed(request):
    return request.getfixturevalue(request.param)


def pages_of(share):
    pages = [str(page.relative_to(share)) for page in share.rglob("*.md")]
    assert "docs/install.md" in pages
    return [page for page in pages if not page.startswith("licenses/")]


def test_no_link_is_dead(installed):
    share = installed / "share/tombola"
    targets = {
        (page, link): (share / page).parent.joinpath(link).resolve()
        for page in pages_of(share)
        for link in links(share / page)
    }
    assert len(targets) > 50
    assert not [key for key, at in targets.items() if not (at.exists() and share in at.parents)]


def test_every_example_is_there(installed):
    examples = [*CHECKOUT.glob("client/examples/*.[ch]"), *CHECKOUT.glob("client/*/examples/*.py")]
    assert {example.suffix for example in examples} == {".c", ".h", ".py"}
    for example in examples:
        copy = installed / "share/tombola" / example.relative_to(CHECKOUT)
        assert copy.read_text() == example.read_text()


def test_the_first_command_prints_its_text(prefix):
    printed = shell(block("install", "export PATH"), prefix.parent, BARE)
    assert printed == block("install", "white flag", "text")


def test_the_pages_commands_and_python_print_what_they_show(installed, env):
    """Runs tests/docs on the installed pages, with the installed commands and Python package."""
    tests = "test_commands or test_python" if installed == env else "test_commands"
    report = run(
        *(env / "bin/python", "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", PAGES_TEST),
        *("-k", tests),
        cwd=installed / "share/tombola",
        env={"PATH": CLIENTS, "TOMBOLA_PROGRAMS": str(installed / "bin")},
    )
    assert "skipped" not in report
