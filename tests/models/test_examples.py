import re
import runpy
import subprocess
import sys

from transformers import AutoModelForCausalLM

import tombola.transformers

FOLDER = "client/python/examples"


def run_example(capsys, name, *arguments):
    runpy.run_path(f"{FOLDER}/{name}.py")["main"](*arguments)
    return capsys.readouterr().out.splitlines()


def test_speculation_gives_the_plain_text_in_fewer_calls(capsys, tokenizer):
    matched, calls, _, block_calls = run_example(capsys, "speculate")
    inputs = tokenizer("The train rolled slowly through the green hills.", return_tensors="pt")
    (plain,) = AutoModelForCausalLM.from_pretrained("openai-community/gpt2").generate(
        **inputs,
        custom_generate=tombola.transformers.generate,
        do_sample=True,
        temperature=0.8,
        top_k=0,
        top_p=0.9,
        seed=7,
        max_new_tokens=32,
    )
    assert matched == f"match: {tokenizer.decode(plain[-32:])!r}"
    for line in (calls, block_calls):
        assert int(re.search(r"32 tokens from (\d+) calls", line)[1]) <= 20


def test_retrieval_gives_distinct_entries_with_the_right_one_first(capsys):
    cities = [line.split(maxsplit=1)[1] for line in run_example(capsys, "retrieve")[1:]]
    assert (cities[0], len(set(cities))) == ("New York", 4)


def test_the_workers_texts_do_not_depend_on_its_schedule(capsys, address):
    lines = run_example(capsys, "worker", address)
    assert lines[0] == "8 at a time, with 0 preemptions:"
    assert re.fullmatch(r"2 at a time, with [1-9]\d* preemptions:", lines[7])
    assert lines[1:7] == lines[8:]
    assert len(set(lines[1:7])) == 6


def test_two_processes_draw_what_the_whole_row_gives():
    printed = subprocess.check_output([sys.executable, "-B", f"{FOLDER}/shards.py"], text=True)
    texts = re.findall(r"rank \d: 16 of 16 draws equal the whole row's, bit for bit: (.*)", printed)
    assert len(texts) == 2
    assert texts[0] == texts[1]
