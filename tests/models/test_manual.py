"""The pages about transformers print what they show."""

import runpy
from pathlib import Path

import pytest

MANUAL = runpy.run_path("tests/docs/manual.py")


@pytest.mark.parametrize("page", ["transformers.md", "retrieval.md"])
def test_a_page_prints_what_it_shows(page, address, capsys, monkeypatch, tmp_path):
    blocks, scope = MANUAL["blocks"](f"docs/{page}"), {}
    monkeypatch.chdir(tmp_path)
    for language, text in blocks:
        if language == "console":
            command, content = text.split("\n", 1)
            Path(command.removeprefix("$ cat ")).write_text(content)
        elif language == "python":
            exec(text.replace("127.0.0.1:7466", address), scope)
        else:
            assert capsys.readouterr().out == text
    assert blocks[-1].language == "text"
