"""Input that could be misread is refused, and ordinary input is not."""

import pickle

import numpy as np
import pytest

import tombola
from tombola import Add, Model, Settings, State

FLAT = np.zeros((40, 50), np.float32)


@pytest.fixture
def shop(sampler):
    """The name of a trie of two items, which the server that all tests share loses again."""
    sampler.put_trie("pair", tombola.Trie.build([[1, 9], [2, 9]], ids=["a", "b"]))
    yield "pair"
    sampler.drop_trie("pair")


def test_rows_that_are_given_one_seed_are_independent(sampler):
    assert len(set(sampler.sample(np.zeros((1000, 50), np.float32), seed=7))) == 50
    each = [sampler.sample(FLAT[0], State(Settings(seed=7), sample_index=i)) for i in range(40)]
    for tokens in (
        sampler.sample(FLAT, seed=7),
        sampler.sample(FLAT, Settings(seed=7)),
        sampler.sample(FLAT, seed=7, top_k=[50] * 40),
        sampler.sample(FLAT, State(Settings(seed=7)), top_k=np.full(40, 50)),
        sampler.sample(FLAT, [Settings(top_k=50)] * 40, seed=7),
        sampler.sample(FLAT, [State(sample_index=i) for i in range(40)], seed=7),
        sampler.step(FLAT, seeds=7).tokens,
    ):
        assert tokens.tolist() == each


def test_rows_with_a_seed_or_a_state_each_draw_as_they_do_alone(sampler):
    alone = sampler.sample(FLAT[0], seed=7)
    for tokens in (
        sampler.sample(FLAT, seed=[7] * 40),
        sampler.sample(FLAT, [Settings(seed=7)] * 40),
        sampler.sample(FLAT, [State()] * 40, seed=7),
        sampler.step(FLAT, seeds=[7] * 40).tokens,
    ):
        assert set(tokens) == {alone}


@pytest.mark.parametrize("seeds", [[-1, 7, -1], np.array([-1, 7, -1])])
def test_a_seed_of_minus_one_is_none(sampler, seeds):
    assert Settings(seed=-1) == Settings()
    first, given, last = sampler.step(FLAT[:3], settings={"seed": seeds}).seeds
    assert given == 7
    assert first != last


@pytest.mark.parametrize("mask", [[0, -np.inf, 0], [1, 5], np.array([0, 1], np.uint8)])
def test_pack_masks_takes_only_booleans(mask):
    with pytest.raises(TypeError, match="takes booleans"):
        tombola.pack_masks(mask)


@pytest.mark.parametrize(
    "parts",
    [
        {"settings": {"allowed_tokens": [False, True, True]}},
        {"settings": {"banned_tokens": {5: False}}},
        {"settings": {"logit_bias": {5: False}}},
        {"states": State(prompt=np.ma.masked_equal([0, 3], 0))},
        {"settings": {"temperature": {0: 0.5, 1: 0.7}}},
        {"settings": {"top_p": {0.5, 0.7}}},
        {"settings": {"max_tokens": False}},
        {"states": State(prompt={3, 4})},
        {"states": State(trie="shop", excluded=b"ab")},
        {"sequences": {2, 1}},
    ],
)
def test_a_value_that_would_be_read_as_another_is_refused(embedded, parts):
    with pytest.raises(TypeError, match="must be"):
        embedded.step(FLAT[:2], **parts)


class Scalar:
    """Like a torch tensor of no axes, which is an index even if it holds a boolean."""

    def __init__(self, value):
        self.value = value

    def __index__(self):
        return int(self.value)

    def item(self):
        return self.value


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # older numpy's, for a bool_ as an index
@pytest.mark.parametrize("scalar", [Scalar, np.array, lambda value: np.array(value)[()]])
def test_the_entries_of_an_array_are_ids_unless_they_are_booleans(embedded, scalar):
    with pytest.raises(TypeError, match="allowed_tokens must be an integer"):
        embedded.sample(FLAT[0], allowed_tokens=[scalar(False), scalar(True)])
    assert set(embedded.sample(FLAT, allowed_tokens=[scalar(0), scalar(1)], seed=7)) == {0, 1}


def test_logits_with_masked_entries_are_refused(embedded):
    logits = np.ma.array([1, 5, 2.0], mask=[False, True, False])
    with pytest.raises(TypeError, match="filled"):
        embedded.sample(logits)
    assert embedded.sample(logits.filled(-np.inf), temperature=0) == 2
    assert embedded.sample(np.ma.array(logits.data), temperature=0) == 1


def test_a_step_that_adds_a_sequence_has_to_say_whose_its_rows_are(sampler):
    add = Add(1, Settings(allowed_tokens=[3]))
    with pytest.raises(tombola.InvalidArgumentError, match="give sequences"):
        sampler.step(FLAT[0], changes=[add])
    assert len(sampler.step(FLAT, [], logits_rows=[], changes=[add])) == 0
    assert sampler.step(FLAT[0], 1).tokens == [3]


def test_speculate_drops_a_wider_drafters_last_columns(sampler):
    target = Model(lambda call: np.tile([0.0, 9, 0], (call.rows, 1)), 3)
    drafter = Model(lambda call: np.tile([0.0, 9, 0, 20, 30], (call.rows, 1)), 5)
    found = sampler.speculate(Add(1, Settings(temperature=0, max_tokens=5), [4]), target, drafter)
    assert (found.tokens, found.accepted) == ([1] * 5, 4)


def test_an_ignored_stop_token_waits_for_min_tokens_and_ends_nothing(sampler):
    settings = Settings(temperature=0, stop_tokens=[2], min_tokens=1, ignore_stop_tokens=True)
    sampler.apply(tombola.Add(1, settings))
    steps = [sampler.step(np.float32([[0, 1, 2]]), [1]) for _ in range(3)]
    assert [(step.tokens[0], step.finishes[0]) for step in steps] == [(1, 0), (2, 0), (2, 0)]
    with pytest.raises(ValueError, match="ignore_stop_tokens"):
        Settings(beam_width=2, ignore_stop_tokens=True)


def test_a_stop_token_that_is_all_a_trie_leaves_comes_before_min_tokens(sampler, shop):
    state = State(Settings(stop_tokens=[9], min_tokens=5), output=[1], trie=shop)
    assert sampler.sample(FLAT[0], state) == 9


def test_a_compacted_row_gives_the_whole_rows_token_or_asks_for_it(sampler, embedded):
    rows = np.tile(np.log([0.5, 0.38, 0.04, *[0.01] * 8]), (200, 1))
    sparse = pickle.loads(pickle.dumps(embedded.compact(rows, 4)))._replace()
    found = sampler.step(sparse=sparse, vocab_size=11, states=Settings(top_p=0.9, seed=1))
    assert found.tokens.tolist() == sampler.sample(rows, top_p=0.9, seed=1).tolist()
    assert set(found.tokens) == {0, 1, 2}
    with pytest.raises(tombola.NeedsWholeRowError, match="send the whole row"):
        sampler.step(sparse=sparse, vocab_size=11)
    ids, best, sums = sparse
    for rebuilt in (
        tombola.Sparse(ids, best, sums),
        tombola.Sparse(ids[:9].copy(), best[:9], sums[:9]),
        tombola.Sparse([ids[3]], [best[3]]),
        tombola.Sparse._make(sparse),
    ):
        with pytest.raises(tombola.NeedsWholeRowError):
            sampler.step(sparse=rebuilt, vocab_size=11)
    whole = tombola.Sparse(ids, best, sums, partial=False)
    assert set(sampler.step(sparse=whole, vocab_size=11).tokens) <= {0, 1, 2, 3}


def test_excluded_ids_that_the_trie_lacks_are_ignored_and_reported(sampler, shop):
    parts = {"trie": shop, "excluded": ["a", "A", "c"]}
    model = Model(lambda call: FLAT[: call.rows], 50)
    with pytest.warns(UserWarning, match="lacks 2 of the excluded ids") as warnings:
        rows = sampler.step(FLAT[:2], states=[None, State(**parts)])
        changes = sampler.step(changes=[Add(1, **parts), Add(2, trie=shop)])
        assert sampler.sample(FLAT[0], State(**parts)) == 2
        assert sampler.speculate(Add(3, **parts), model, model).tokens == [2, 9]
    assert len(warnings) == 4
    assert rows.unknown_excluded.tolist() == [0, 2]
    assert changes.change_unknown_excluded.tolist() == [2, 0]
    assert sampler.step(FLAT[0], 1).unknown_excluded.tolist() == [0]


def test_a_state_made_from_an_iterator_can_be_used_again(sampler, shop):
    state = State(Settings(temperature=0), trie=shop, excluded=iter(["a"]))
    assert [sampler.sample(FLAT[0], state) for _ in range(2)] == [2, 2]


def test_rows_that_share_a_history_draw_as_they_do_alone(sampler, logits):
    prompt = np.arange(200)
    states = [
        State(Settings(seed=i, repetition_penalty=1 + i % 2 * 9, top_k=5), prompt, [i // 4])
        for i in range(8)
    ]
    shared = State(Settings(allowed_tokens=range(100, 300), top_k=5), prompt)
    penalties = [1, 9] * 4
    assert sampler.sample(logits, states).tolist() == list(map(sampler.sample, logits, states))
    assert sampler.sample(logits, shared, seed=range(8), repetition_penalty=penalties).tolist() == [
        sampler.sample(logits[i], shared, seed=i, repetition_penalty=penalties[i]) for i in range(8)
    ]


def test_a_step_can_do_without_its_endings(sampler, shop):
    assert sampler.step(FLAT[0], states=State(output=[1], trie=shop)).endings[0][0].items == ["a"]
    results = sampler.step(FLAT[0], states=State(output=[1], trie=shop), endings=False)
    assert (results.endings, results.finishes) == ({}, [tombola.Finish.TRIE_LEAF])
