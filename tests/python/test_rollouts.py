"""What trainers ask for, embedded and served."""

import numpy as np
import pytest

import tombola
from tombola import Add, Kind, Settings, State

VOCAB, LENGTH = 300, 40
LOGITS = np.random.default_rng(5).normal(0, 3, (LENGTH, VOCAB)).astype(np.float32)
SETTINGS = Settings(
    seed=3,
    temperature=0.9,
    top_p=0.8,
    frequency_penalty=0.7,
    dry_multiplier=1,
    logprobs=2,
    logprobs_mode="tempered",
    entropy=True,
    kept_tokens=VOCAB,
)
REPORTS = (
    *("tokens", "logprobs", "ranks", "top_tokens", "top_logprobs"),
    *("entropies", "kept_counts", "kept_logprobs", "kept_tokens"),
)


def test_a_continuation_reports_what_its_rollout_did(sampler):
    sampler.apply(Add(1, SETTINGS, [7, 8]))
    steps = [sampler.step(row[None], [1]) for row in LOGITS]
    tokens = [step.tokens[0] for step in steps]
    scored = sampler.step(
        LOGITS,
        states=State(SETTINGS, [7, 8]),
        kinds=[Kind.SCORE_CONTINUATION],
        score_tokens=[tokens],
    )
    assert scored.kept_tokens.shape == (1, LENGTH, VOCAB)
    assert scored.token_counts.tolist() == [LENGTH]
    for name in REPORTS:
        rolled = np.concatenate([getattr(step, name) for step in steps])
        assert getattr(scored, name)[0].tobytes() == rolled.tobytes(), name


def test_a_long_loop_lists_its_one_banned_token_once(sampler):
    """Listing it for each earlier occurrence would be quadratic, and pass the step's limit."""
    length = 20_000
    scored = sampler.step(
        np.zeros((length, 2), np.float32),
        settings={"no_repeat_ngram": 3, "logprobs_mode": "tempered"},
        kinds=[Kind.SCORE_CONTINUATION],
        score_tokens=[[0] * length],
    )
    assert scored.logprobs[0, :3] == pytest.approx(np.log([0.5] * 3))
    assert np.isneginf(scored.logprobs[0, 3:]).all()


def test_the_reports_follow_a_truncation(sampler):
    sampler.apply(Add(1, SETTINGS, [7, 8]))
    steps = [sampler.step(row[None], [1]) for row in LOGITS[:8]]
    sampler.apply(tombola.Truncate(1, 3))
    for row, before in zip(LOGITS[3:8], steps[3:], strict=True):
        again = sampler.step(row[None], [1])
        for name in REPORTS:
            assert getattr(again, name).tobytes() == getattr(before, name).tobytes(), name


def test_the_entropy_and_the_kept_set_are_numpys(sampler):
    results = sampler.step(LOGITS, settings={"top_k": 5, "entropy": True, "kept_tokens": 3})
    probabilities = np.exp(LOGITS.astype(np.float64))
    probabilities /= probabilities.sum(1, keepdims=True)
    best = np.argsort(-LOGITS)
    kept_mass = np.take_along_axis(probabilities, best[:, :5], 1).sum(1)
    within = probabilities[np.arange(LENGTH), results.tokens] / kept_mass
    assert results.entropies == pytest.approx(-(probabilities * np.log(probabilities)).sum(1), 1e-5)
    assert results.kept_logprobs == pytest.approx(np.log(within), abs=1e-5)
    assert (results.kept_counts == 5).all()
    assert (results.kept_tokens == best[:, :3]).all()
    assert np.isnan(results.logprobs).all()


def test_reports_that_are_off_are_empty(sampler):
    results = sampler.step(LOGITS[:2])
    assert results.kept_tokens.shape == (2, 0)
    assert results.kept_counts.tolist() == [0, 0]
    assert np.isnan([results.entropies, results.kept_logprobs]).all()


def test_the_speculative_loop_passes_them_on(sampler):
    model = tombola.Model(lambda call: LOGITS[len(call.tokens) - call.rows :][: call.rows], VOCAB)
    settings = SETTINGS.replace(max_tokens=8)
    emitted = []
    found = sampler.speculate(Add(1, settings, [7]), model, model, on_token=emitted.append)
    scored = sampler.step(
        LOGITS[:8],
        states=State(settings, [7]),
        kinds=[Kind.SCORE_CONTINUATION],
        score_tokens=[found.tokens],
    )
    assert [each.entropy for each in emitted] == scored.entropies[0].tolist()
    assert [each.kept_logprob for each in emitted] == scored.kept_logprobs[0].tolist()
    for each, count, ids in zip(emitted, scored.kept_counts[0], scored.kept_tokens[0], strict=True):
        assert (each.kept_count, each.kept_tokens.tolist()) == (count, ids[:count].tolist())
