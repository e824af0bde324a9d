"""Every block of the manual runs, and prints what its page says."""

import json
import re
from pathlib import Path

import pytest

from manual import blocks, pages, texts
from terminal import COMMAND, Terminal

# Pages whose commands build or install, with the script whose tests run them.
BUILDING_PAGES = {
    "building.md": "tools/test-ports",
    "c.md": "tools/test-install",
    "deploy.md": "tools/test-install",
    "install.md": "tools/test-install",
    "vllm.md": "tools/test-vllm",
}
# Pages whose Python needs a model, and is run by tests/models.
MODEL_PAGES = ("reasoning.md", "retrieval.md", "rollouts.md", "transformers.md")
# Commands that start Bazel, which a test inside it cannot do. .ci/run runs the same launchers and
# targets, and tests/gpu_bundle the bundle's script.
BUILDS = re.compile(r"tools/(?!tombola |deploy/)|\.ci/|tombola-gpu")

CERTIFY = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=server \
  -config /dev/null -addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.pem &&
  cp server.pem ca.pem"""


def pages_with(*languages, but=()):
    chosen = [
        page
        for page in pages()
        if page.name not in (*BUILDING_PAGES, *but)
        and any(
            block.language in languages and not BUILDS.search(block.text) for block in blocks(page)
        )
    ]
    return pytest.mark.parametrize("page", chosen, ids=str)


@pytest.fixture
def terminal(tmp_path):
    terminal = Terminal(tmp_path)
    yield terminal
    terminal.close()


def replay(terminal, session):
    for entry in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command = COMMAND.match(entry)[0]
        expected = entry[len(command) + 1 :]
        if command.startswith("cat "):
            (terminal.folder / command.split()[1]).write_text(expected)
        assert terminal.run(command) == expected, command


def objects_in(text):
    found, text = [], text.strip()
    while text:
        value, end = json.JSONDecoder().raw_decode(text)
        found.append(value)
        text = text[end:].strip()
    return found


def assert_answers(printed, shown):
    """A page may leave out the first responses, and some fields of the others."""
    expected = objects_in(shown)
    for response, fields in zip(objects_in(printed)[-len(expected) :], expected, strict=True):
        assert {name: response.get(name) for name in fields} == fields


@pages_with("sh", "console", but=("llama-cpp.md",))  # tests/install and tests/models run those.
def test_commands_print_what_the_page_shows(page, terminal):
    text = page.read_text()
    for tool in ("grpcurl", "curl"):
        if re.search(f"^{tool} ", text, re.MULTILINE) and not terminal.has(tool):
            pytest.skip(f"{tool} is not installed")
    if "server.pem" in text:
        terminal.run(CERTIFY)
    if "products.trie" in text:
        replay(terminal, texts("docs/tries.md", "console")[0])
    printed = None
    for language, block in blocks(page):
        if language == "console":
            replay(terminal, block)
        elif language == "sh" and not BUILDS.search(block):
            printed = "".join(map(terminal.run, COMMAND.findall(block)))
        elif language == "json":
            assert_answers(printed, block)


def test_the_readmes_first_command_prints_the_text_that_it_promises(terminal):
    printed = terminal.run(texts("README.md", "sh")[0])
    assert f"`{printed.rstrip()}`" in Path("README.md").read_text().replace("\n", " ")


@pages_with("python", but=MODEL_PAGES)
def test_python_runs(page, terminal):
    scope = {}
    for block in texts(page, "python"):
        exec(terminal.localise(block), scope)
    assert len(scope["tokens"]) == 2


def test_each_block_of_c_is_a_part_of_a_test():
    tests = "".join(path.read_text() for path in Path("tests/docs").glob("*.c"))
    names = [
        f"{page.stem}_{n + 1}.inc"
        for page in pages()
        if page.name not in BUILDING_PAGES
        for n in range(len(texts(page, "c")))
    ]
    assert sorted(names) == sorted(re.findall(r'#include "tests/docs/(\S+)"', tests))


def test_no_block_is_of_a_kind_that_nothing_runs():
    # tests/server/rolling_test.py runs the proxy's; text is output that varies.
    known = {"sh", "console", "json", "python", "c", "haproxy", "text"}
    for page in (page for page in pages() if page.name not in BUILDING_PAGES):
        assert {block.language for block in blocks(page)} <= known, page


@pytest.mark.parametrize("page", pages(), ids=str)
def test_links_between_pages_lead_to_their_headings(page):
    for name, anchor in re.findall(r"\]\(([\w/]*\.md|)(?:#([\w-]+))?\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (name or page.name)).read_text(), re.M)
        anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
        assert not anchor or anchor in anchors, f"{name}#{anchor}"
