"""`vllm serve` on loopback, with two tensor-parallel ranks that sample through a tombolad."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from manual import texts
from oracle import SCHEMA
from test_engine import SEEDED
from tombolad import Tombolad

FLAGS = """--served-model-name tiny HuggingFaceTB/SmolLM2-135M-Instruct --host 127.0.0.1
--tensor-parallel-size 2 --dtype float32
--enforce-eager --max-model-len 128 --max-num-seqs 8 --kv-cache-memory-bytes 16777216
--structured-outputs-config {"backend":"xgrammar","disable_any_whitespace":true}"""


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("server") / "log"


@pytest.fixture(scope="module")
def client(model, log):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", model, *FLAGS.split()]
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none", max_retries=0)
    with Tombolad(log.parent) as tombolad, log.open("w") as output:
        variables = {"TOMBOLA_VLLM": tombolad.address, "VLLM_ENABLE_V1_MULTIPROCESSING": "1"}
        server = subprocess.Popen(
            [*command, "--port", str(port)],
            env=os.environ | variables,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            while "Application startup complete" not in log.read_text():
                assert server.poll() is None, log.read_text()
                time.sleep(0.2)
            yield client
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def complete(client, prompt="The fox", **fields):
    body = SEEDED | {"return_token_ids": True} | fields
    return client.completions.create(model="tiny", prompt=prompt, extra_body=body).choices


def test_each_rank_says_that_it_samples_with_tombola(client, log):
    assert log.read_text().count("Sampling with Tombola") == 2


def test_the_manuals_example_runs(client):
    (example,) = texts("docs/vllm.md", "python")
    scope = {}
    exec(example.replace(":8000/", f":{client.base_url.port}/"), scope)
    assert scope["reply"].usage.completion_tokens > 0


def test_a_seed_gives_the_tokens_of_an_embedded_sampler_on_one_rank(client, start):
    with start() as engine:
        expected = engine.tokens(("The fox", SEEDED | {"n": 3}))
    assert [choice.token_ids for choice in complete(client, n=3)] == expected
    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(lambda seed: complete(client, seed=seed)[0].token_ids, [7, None] * 3)
    assert list(answers)[::2] == expected[:1] * 3


def test_the_ranks_draw_alike_without_a_seed(client):
    """If they did not, the second rank's cache would be of another text than the one returned."""
    (drawn,) = complete(client, [5, 6], seed=None, logprobs=0)
    echo = {"echo": True, "logprobs": 0, "max_tokens": 1, "return_token_ids": False}
    (read,) = complete(client, [5, 6, *drawn.token_ids], **echo)
    assert drawn.logprobs.token_logprobs == pytest.approx(
        read.logprobs.token_logprobs[2:-1], abs=1e-3
    )


def test_a_streamed_chat_follows_a_schema_and_has_logprobs(client):
    chunks = client.chat.completions.create(
        model="tiny",
        messages=[{"role": "user", "content": "A"}],
        response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
        logprobs=True,
        top_logprobs=2,
        seed=1,
        stream=True,
    )
    choices = [chunk.choices[0] for chunk in chunks]
    assert set(json.loads("".join(each.delta.content or "" for each in choices))) == {
        *SCHEMA["required"]
    }
    tokens = [token for each in choices if each.logprobs for token in each.logprobs.content]
    assert {len(token.top_logprobs) for token in tokens} == {2}


def test_further_settings_come_through_vllm_xargs(client):
    fields = {"temperature": 0, "logit_bias": {5: 90, 6: 60, 7: 30}, "frequency_penalty": 0}
    extras = {"bad_words": "5,5", "banned_tokens": [6], "penalize_prompt": True}
    assert complete(client, **fields, vllm_xargs=extras)[0].token_ids == [5, 7] * 4
    for name, value in (("xtc_probability", 2), ("banned_tokens", [10**6])):
        with pytest.raises(openai.BadRequestError, match=name):
            complete(client, vllm_xargs={name: value})


def test_a_row_that_fails_is_an_error_for_its_request_alone(client, log):
    doomed = {"allowed_token_ids": [5], "vllm_xargs": {"no_repeat_ngram": 1}, "logprobs": 1}
    with ThreadPoolExecutor(2) as pool:
        good = pool.submit(complete, client, max_tokens=60, logprobs=1)
        with pytest.raises(openai.InternalServerError, match="forbidden"):
            complete(client, **doomed)
    assert len(good.result()[0].token_ids) == 60
    assert "Tombola ended request" in log.read_text()
