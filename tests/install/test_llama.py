"""The llama.cpp adapter and its chat program build from the archive alone."""

import os

import pytest

from user import BARE, block, run, shell

STRICT = "-Wall -Wextra -Werror"


@pytest.mark.parametrize("compiler", ["cc -std=c11", "c++ -std=c++17 -x c++"])
def test_the_chat_program_builds(prefix, folder, compiler):
    (folder / prefix.name).symlink_to(prefix)
    commands = block("llama-cpp", "pkg-config").replace("\ncc ", f"\n{compiler} {STRICT} ")
    assert compiler in commands
    shell(commands, folder, {**BARE, "CONDA_PREFIX": os.environ["PEERS"]})
    assert (folder / "json.gbnf").exists()
    assert "top_p" in run(folder / "chat", "model.gguf", "top_p", "2x", status=1)
    assert "the model cannot be loaded" in run(folder / "chat", "model.gguf", status=1)
