import json
import re
import runpy
import subprocess
from pathlib import Path

import pytest

PROMPT = "The train rolled slowly through the"
JSON = Path("client/llama/json.gbnf")


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("chat") / "model.gguf"
    runpy.run_path("tools/data/to_gguf.py")["convert"]("HuggingFaceTB/SmolLM2-135M-Instruct", path)
    yield path
    path.unlink()


def test_llama_cpp_continues_a_real_model_as_transformers_does(gguf_path, model, tokenizer):
    def generate(*settings):
        command = ["client/llama/generate", gguf_path, PROMPT, "max_tokens", "8", *settings]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    inputs = tokenizer(PROMPT, return_tensors="pt")
    (greedy,) = model.generate(**inputs, do_sample=False, max_new_tokens=8)
    assert PROMPT + generate("temperature", "0") == tokenizer.decode(greedy) + "\n"
    (penalised,) = model.generate(**inputs, max_new_tokens=8, repetition_penalty=2.0)
    found = generate("temperature", "0", "repetition_penalty", "2")
    assert PROMPT + found == tokenizer.decode(penalised) + "\n"
    assert generate("seed", "1") == generate("seed", "1") != generate("seed", "2")


def test_the_adapter_on_a_real_context(gguf_path):
    subprocess.run(["tests/llama/context_test", gguf_path], check=True)


def test_grammars_breakers_and_end_tokens(chat_model):
    subprocess.run(["tests/llama/model_test", chat_model, JSON.read_text()], check=True)


def test_the_manuals_loop_follows_its_grammar_to_the_end_token(chat_model):
    grammar = r'root ::= "{\"n\": " [1-9] "}"'
    text = subprocess.check_output(["tests/docs/llama", chat_model, grammar, "JSON:"], text=True)
    assert re.fullmatch(r'\{"n": \d\}<\|\w+\|>', text)


def test_the_manuals_chat_command_prints_json(chat_model):
    folder = chat_model.parent
    for file in (Path("client/llama/chat"), JSON):
        (folder / file.name).symlink_to(file.absolute())
    command = runpy.run_path("tests/docs/manual.py")["texts"]("docs/llama-cpp.md", "sh")[1]
    assert json.loads(subprocess.check_output(command, shell=True, cwd=folder)) == {"x": 1, "y": 2}


def test_the_chat_program_remembers_the_conversation(chat_model):
    questions = "My name is Marlow.\r\nWhat is my name?"
    command = ["client/llama/chat", chat_model, "temperature", "0", "max_tokens", "16"]
    answers = subprocess.check_output(command, input=questions, text=True)
    assert "Marlow" in answers.splitlines()[-1]
