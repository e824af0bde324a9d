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


class Parity:
    """Allows only tokens whose parity is their position's."""

    def __init__(self):
        self.tokens = []

    def fill_mask(self, mask):
        mask[:] = tombola.pack_masks(np.arange(20) % 2 == len(self.tokens) % 2)[0]

    def advance(self, token):
        assert token % 2 == len(self.tokens) % 2
        self.tokens.append(token)

    def roll_back(self, count):
        del self.tokens[-count:]


def test_a_constraint_gives_the_masked_plain_text_and_ends_after_it(sampler):
    plain = []
    while len(plain) < 30:
        masks = tombola.pack_masks(np.arange(20) % 2 == len(plain) % 2)
        state = tombola.State(SETTINGS, [1], plain)
        plain.append(tombola.sample(TABLE[[1, *plain][-1]], state, masks=masks))
    assert plain != plain_text()
    for drafter in (bigram_model(TABLE / 2), lambda tokens, _: [TABLE[tokens[-1]].argmax()] * 4):
        constraint = Parity()
        sequence = Add(1, SETTINGS.replace(rule="match"), [1])
        found = sampler.speculate(sequence, bigram_model(TABLE), drafter, constraint=constraint)
        assert found.tokens == constraint.tokens == plain
        assert 0 < found.accepted < found.drafted


@pytest.mark.parametrize(
    ("name", "method", "kind", "cause"),
    [
        ("fill_mask", lambda _: 1 / 0, ZeroDivisionError, "division"),
        ("fill_mask", lambda mask: ~mask, ValueError, "fill the one that it is given"),
        ("fill_mask", lambda _: None, tombola.NothingLeftError, "nothing left"),
        ("advance", lambda _: 1 / 0, ZeroDivisionError, "division"),
        ("roll_back", lambda _: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_a_failing_constraint_raises_and_leaves_no_sequence(embedded, name, method, kind, cause):
    constraint = Parity()
    setattr(constraint, name, method)
    models = bigram_model(TABLE), bigram_model(-TABLE)
    with pytest.raises(kind, match=cause):
        embedded.speculate(Add(1, SETTINGS, [1]), *models, constraint=constraint)
    embedded.apply(Add(1))
