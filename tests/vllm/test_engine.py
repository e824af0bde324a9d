"""The plugin in an engine. This runs once on the CPU runner, and once on the GPU runner."""

import json
import random
import statistics
import sys

import pytest
import torch
from vllm import SamplingParams
from vllm.exceptions import VLLMValidationError
from vllm.sampling_params import StructuredOutputsParams

from conftest import HAS_GPU_RUNNER
from oracle import SCHEMA, compare, random_request
from tiny_model import END, END_THINK, THINK, VOCAB_SIZE
from tombola_vllm import hooks, params

MODES = ("raw_logprobs", "processed_logprobs", "raw_logits", "processed_logits")
# Both interpreters are slow.
REQUESTS = 12 if HAS_GPU_RUNNER else 150
SEEDED = {"seed": 7, "top_p": 0.9, "frequency_penalty": 0.5, "max_tokens": 8, "ignore_eos": True}


def ids(*tokens):
    return {"prompt_token_ids": list(tokens)}


@pytest.fixture(scope="module")
def engine(start):
    reasoning = {"reasoning_start_str": "<think>", "reasoning_end_str": "Done.</think>"}
    with start(enable_trace_replay=True, reasoning_config=reasoning) as engine:
        yield engine


@pytest.mark.parametrize("mode", MODES)
def test_kept_sets_and_logprobs_are_vllms_on_random_settings(engine, mode):
    with engine.logprobs_mode(mode):
        seen, _ = compare(engine, [random_request(f"{mode} {i}") for i in range(REQUESTS)])
    assert min(seen["logprobs"], seen["prefills"], seen["kept sets"]) > 0, seen


def test_the_sampling_mask_is_vllms(engine):
    requests = [random_request(i) for i in range(REQUESTS)]
    for i, (_, fields) in enumerate(requests):
        fields |= {"temperature": (0.5, 1.5)[i % 2], "top_k": (2, 30, 200)[i % 3]}
    with engine.logprobs_mode("processed_logprobs", return_sampling_mask=True):
        seen, completions = compare(engine, requests)
    assert seen["masks"] == seen["tokens"]
    for each in completions:
        kept_sets = zip(each.token_ids, each.sampling_mask.token_ids, strict=True)
        assert all(token in kept for token, kept in kept_sets)


def test_a_batch_that_is_all_left_to_vllm_has_its_sampling_mask(engine):
    with engine.logprobs_mode("processed_logprobs", return_sampling_mask=True):
        (traced,) = engine.generate(("A", {"trace_decode_token_ids": [5, 7], "top_k": 3}))
    assert list(traced.token_ids) == [5, 7] and len(traced.sampling_mask.token_ids) == 2


@pytest.mark.parametrize("mode", MODES[:2])
def test_a_trace_and_a_thinking_budget_force_what_vllm_does(engine, mode):
    trace = {"trace_decode_token_ids": [5, END, 7, 9], "logprobs": 3}
    no_marks = {"logit_bias": {END: -100, THINK: -100, END_THINK: -100}, "max_tokens": 12}
    budget = {"thinking_token_budget": 3, "logprobs": 3, "top_k": 20, **no_marks}
    # A request that was left to vLLM could not have this.
    budget["extra_args"] = {"banned_tokens": []}
    requests = [("The", trace), (ids(9, THINK, 8), budget), (ids(9), budget)]
    with engine.logprobs_mode(mode):
        _, (traced, thinking, plain) = compare(engine, requests)
    assert list(traced.token_ids) == [5, END, 7, 9]
    closing = engine.llm.get_tokenizer().encode("Done.</think>")
    assert list(thinking.token_ids[2 : 2 + len(closing)]) == closing
    assert END_THINK not in plain.token_ids


@pytest.mark.parametrize("mode", MODES[:2])
def test_budgets_end_thinking_where_vllms_do_after_random_prompts(engine, mode):
    rng, requests = random.Random(mode), []
    for _ in range(REQUESTS):
        fields = {"thinking_token_budget": rng.randint(0, 6), "temperature": rng.choice([0, 1])}
        fields |= {"logit_bias": {THINK: -100, END_THINK: 3}, "repetition_penalty": 1.2}
        prompt = rng.choices([THINK, END_THINK, 8], [3, 1, 4], k=rng.randint(1, 9))
        requests.append((ids(*prompt), fields | {"logprobs": 3, "max_tokens": 6}))
    with engine.logprobs_mode(mode):
        seen, _ = compare(engine, requests)
    assert 0 < seen["forced"] < seen["tokens"]


@pytest.mark.parametrize("mode", MODES[:3])
def test_of_the_random_settings_only_logprob_token_ids_is_left_to_vllm(engine, mode):
    with engine.logprobs_mode(mode):
        reasons = {
            params.reason_to_leave(SamplingParams(**random_request(i)[1]), engine.core.vllm_config)
            for i in range(200)
        }
    assert reasons == {None, "logprob_token_ids"}


def test_greedy_text_is_vllms(engine):
    fields = {"temperature": 0, "repetition_penalty": 1.3, "bad_words": ["the"], "max_tokens": 8}
    requests = [(prompt, fields) for prompt in ("The fox", "A dog " * 20)]
    with engine.without_plugin():
        expected = engine.tokens(*requests)
    assert engine.tokens(*requests) == expected


def test_a_grammar_is_followed_and_may_end_before_min_tokens(engine):
    brief = StructuredOutputsParams(json=SCHEMA)
    choice = StructuredOutputsParams(choice=["ab"])
    record, word = engine.generate(
        ("A", {"structured_outputs": brief, "max_tokens": 100, "seed": 1}),
        ("B", {"structured_outputs": choice, "min_tokens": 10}),
    )
    assert set(json.loads(record.text)) == {"lucky", "colour"}
    assert (word.text, word.finish_reason) == ("ab", "stop")


def test_min_tokens_forbids_an_end_token_that_ends_nothing(engine):
    fields = {"logit_bias": {END: 100}, "min_tokens": 2, "max_tokens": 5, "ignore_eos": True}
    (tokens,) = engine.tokens(("A", fields))
    assert [token == END for token in tokens] == [False, False, True, True, True]


def test_a_seed_gives_its_tokens_alone_and_in_any_batch(engine):
    (alone,) = engine.tokens(("The fox", SEEDED))
    crowd = [random_request(i) for i in range(6)]
    assert engine.tokens(*crowd, ("The fox", SEEDED), *crowd[:2])[6] == alone


def test_prompts_seeds_and_completions_have_noise_of_their_own(engine):
    with engine.around_draws(lambda draw, logits, *rest: draw(torch.zeros_like(logits), *rest)):
        texts = engine.tokens(
            ("A", SEEDED | {"n": 3}),
            ("B", SEEDED),
            ("A", SEEDED | {"seed": 99}),
            *[("A", SEEDED | {"seed": None})] * 2,
            ("A", SEEDED),
        )
    assert texts.pop() == texts[0]
    assert len(set(map(tuple, texts))) == 7


def test_a_request_that_is_preempted_keeps_its_tokens(engine):
    expected, scheduler, steps = engine.tokens(("The fox", SEEDED)), engine.core.scheduler, []
    schedule = scheduler.schedule

    def preempt_at_the_fourth_step(*arguments, **keywords):
        steps.append(None)
        if len(steps) == 4:
            assert scheduler.running and scheduler.reset_prefix_cache(reset_running_requests=True)
            assert not scheduler.running
        return schedule(*arguments, **keywords)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scheduler, "schedule", preempt_at_the_fourth_step)
        assert engine.tokens(("The fox", SEEDED)) == expected
    assert len(steps) > 4


def test_a_request_that_is_left_to_vllm_gets_its_tokens_and_moves_no_other(engine):
    left = ("A dog", SEEDED | {"logprob_token_ids": [4, 5]})
    with engine.without_plugin():
        (theirs,) = engine.tokens(left)
    assert engine.tokens(left, ("The fox", SEEDED)) == [theirs, *engine.tokens(("The fox", SEEDED))]
    assert engine.tokens(("A dog", SEEDED)) != [theirs]


def test_rows_that_fail_end_their_own_requests_with_no_token(engine, monkeypatch):
    lines, expected = [], engine.tokens(("The fox", SEEDED))
    monkeypatch.setattr(hooks._logger, "error", lambda line, *values: lines.append(line % values))

    def spoil_the_third_token(draw, logits, batch, grammar):
        ends = batch.seq_lens[: batch.num_reqs]
        logits[(ends == 42) | (ends == 50), 17] = torch.nan
        return draw(logits, batch, grammar)

    with engine.around_draws(spoil_the_third_token):
        *failed, good = engine.generate(
            (ids(*[5] * 40), SEEDED | {"logprobs": 1}),
            (ids(*[6] * 50), SEEDED | {"prompt_logprobs": 1}),
            ("A", {"allowed_token_ids": [5], "extra_args": {"no_repeat_ngram": 1}, "logprobs": 1}),
            ("A", {"extra_args": {"banned_tokens": [VOCAB_SIZE]}}),
            ("The fox", SEEDED | {"logprobs": 2}),
        )
    assert [list(good.token_ids)] == expected and len(good.logprobs) == 8
    assert [(each.finish_reason, len(each.token_ids)) for each in failed] == [
        ("error", count) for count in (2, 0, 1, 0)
    ]
    for each, cause in zip(failed, ("NaN", "NaN", "forbidden", "banned_tokens"), strict=True):
        assert cause in each.stop_reason
    assert len(lines) == 4 and all("Tombola ended request" in line for line in lines)


def test_further_settings_come_through_extra_args(engine):
    few = {"temperature": 0, "logit_bias": {5: 90, 6: 60, 7: 30}, "max_tokens": 6}
    plain, dry, banned, looping = engine.generate(
        *(
            (ids(9), few | {"extra_args": extras})
            for extras in (
                {"for_another_plugin": 1},
                {"dry_multiplier": 50, "dry_allowed_length": 2},
                {"bad_words": "5,5;6"},
                {"loop_period": 1, "loop_count": 3},
            )
        )
    )
    assert list(plain.token_ids) == [5] * 6
    assert list(dry.token_ids[:4]) == [5, 5, 5, 6]
    assert list(banned.token_ids) == [5, 7] * 3
    assert (list(looping.token_ids), looping.finish_reason) == ([5] * 3, "repetition")
    xtc = {"xtc_probability": 1, "xtc_threshold": 1e-30}
    fields = few | {"temperature": 1, "allowed_token_ids": [5, 6], "extra_args": xtc}
    assert engine.tokens((ids(9), fields)) == [[6] * 6]


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"extra_args": {"dry_base": "fast"}}, "dry_base"),
        ({"extra_args": {"dry_multipler": 1}}, "dry_multiplier"),
        ({"extra_args": {"banned_tokens": 1.5}}, "banned_tokens"),
        ({"extra_args": {"beam_width": 2}}, "beam_width"),
        ({"extra_args": {"logit_bias": "1:2"}, "logit_bias": {3: 1}}, "logit_bias"),
        ({"extra_args": {"no_repeat_ngram": 2}, "logprob_token_ids": [1]}, "logprob_token_ids"),
        ({"logit_bias": {3: float("nan")}}, "logit_bias"),
    ],
)
def test_a_bad_request_is_refused_by_name(engine, fields, name):
    with pytest.raises(VLLMValidationError, match=name):
        engine.generate(("A", fields))


def test_a_steady_step_runs_as_many_lines_of_python_for_any_number_of_rows(engine):
    def lines_in_a_steady_step(rows):
        """A request joins when its grammar is compiled, so not every full step is steady."""
        counts = []

        def count_line(frame, event, _):
            if "tombola_vllm" in frame.f_code.co_filename:
                counts[-1] += event == "line"
                return count_line
            return None

        def traced(draw, logits, batch, grammar):
            if batch.num_reqs < rows:
                return draw(logits, batch, grammar)
            counts.append(0)
            sys.settrace(count_line)
            try:
                return draw(logits, batch, grammar)
            finally:
                sys.settrace(None)

        grammar = StructuredOutputsParams(regex="[a-z]{30}")
        fields = SEEDED | {"logprobs": 2, "structured_outputs": grammar, "max_tokens": 28}
        with engine.around_draws(traced):
            engine.generate(*[("A", fields)] * rows)
        return statistics.mode(counts)

    assert lines_in_a_steady_step(2) == lines_in_a_steady_step(12) > 0
