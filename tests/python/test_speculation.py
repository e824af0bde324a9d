import numpy as np
import pytest

import tombola
from tombola import Add, Finish, Model, Settings

TABLE = np.random.default_rng(3).normal(0, 3, (20, 20)).astype(np.float32)
SETTINGS = Settings(seed=9, max_tokens=30, logprobs=2)


def bigram_model(table, buffer=None):
    """Looks only at its cache, which it keeps as it is told to."""
    cache = []

    def forward(call):
        del cache[len(cache) - call.rolled_back :]
        cache.extend(call.tokens[call.cached :])
        return table[cache[-call.rows :]]

    return Model(forward, table.shape[1], buffer)


def plain_text():
    output = []
    while len(output) < 30:
        output.append(tombola.sample(TABLE[[1, *output][-1]], tombola.State(SETTINGS, [1], output)))
    return output


def test_under_match_any_drafter_gives_the_plain_text(sampler):
    halves = np.empty((5, 32), np.float16)
    for drafter in (
        bigram_model(TABLE[:, :15] / 2, halves),
        lambda tokens, _: [TABLE[tokens[-1]].argmax()] * 9,
    ):
        seen = []
        sequence = Add(1, SETTINGS.replace(rule="match"), [1])
        found = sampler.speculate(sequence, bigram_model(TABLE), drafter, on_token=seen.append)
        assert found.tokens == [each.token for each in seen] == plain_text()
        assert (found.finish, found.rule, found.seed) == (Finish.MAX_TOKENS, "match", 9)
        assert 0 < sum(each.was_draft for each in seen) == found.accepted == sum(found.accepted_at)
        assert seen[0].top_tokens.tolist() == np.argsort(-TABLE[1])[:2].tolist()


def test_draft_logits_choose_block_and_a_callback_can_stop(sampler):
    models = bigram_model(TABLE), bigram_model(TABLE)
    found = sampler.speculate(
        Add(1, SETTINGS, [1]), *models, max_drafts=2, on_token=lambda each: each.position == 5
    )
    assert (found.rule, found.finish, len(found.tokens)) == ("block", Finish.RUNNING, 6)
    assert (found.acceptance_rate_at, found.tokens_per_target_call) == ([1, 1], 3)


def test_a_failing_callback_raises_and_leaves_no_sequence(sampler):
    for target, kind, cause in [
        (Model(lambda _: 1 / 0, 20), ZeroDivisionError, "division"),
        (Model(lambda _: TABLE[:1], 20), ValueError, r"shaped \(1, 20\), not \(5, 20\)"),
        (Model(lambda _: sampler.close(), 20), ValueError, "in a call on this thread already"),
        (bigram_model(TABLE, np.empty((4, 20), np.float32)), ValueError, "must be 5 writable"),
        (bigram_model(TABLE, np.empty((5, 20))), ValueError, "f32, f16 or bf16"),
    ]:
        with pytest.raises(kind, match=cause):
            sampler.speculate(Add(1, SETTINGS, [1]), target, bigram_model(TABLE))
    sampler.apply(Add(1))
