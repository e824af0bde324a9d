"""The manual as each package installs it: its links lead somewhere, and its commands run."""

import os
import re
from pathlib import Path

import pytest

from manual import FENCE, blocks
from user import BARE, CHECKOUT, block, run, shell

# These tell how to work in a checkout, so they may use its launchers and name its files.
FOR_CONTRIBUTORS = {
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "README.md",
    "docs/architecture.md",
    "docs/building.md",
    "docs/gpu-model.md",
    "docs/speed.md",
    "tests/data/README.md",
}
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


def links_of(page):
    prose = re.sub(r"`[^`]*`", "code", FENCE.sub("", page.read_text()))
    return re.findall(r"\]\((?!\w+://)([^)#]+)", prose)


def test_no_link_is_dead(installed):
    share = installed / "share/tombola"
    targets = {
        (page, link): (share / page).parent.joinpath(link).resolve()
        for page in pages_of(share)
        for link in links_of(share / page)
    }
    assert len(targets) > 50
    assert not [key for key, at in targets.items() if not (at.exists() and share in at.parents)]


def test_a_users_page_needs_nothing_from_the_checkout(prefix):
    share = prefix / "share/tombola"
    faults = []
    for page in set(pages_of(share)) - FOR_CONTRIBUTORS:
        kept = links_of(share / page)
        faults += [(page, link) for link in links_of(CHECKOUT / page) if link not in kept]
        code = [text for _, text in blocks(share / page)]
        code += re.findall(r"`([^`]+)`", FENCE.sub("", (share / page).read_text()))
        named = re.findall(r"(?<![\w/.-])(?:tools|bazel-bin)/[\w./-]+", " ".join(code))
        faults += [(page, path) for path in named if not (share / path).exists()]
    assert not faults, "\n".join(sorted({": ".join(fault) for fault in faults}))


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
