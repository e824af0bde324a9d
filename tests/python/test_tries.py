import pickle

import numpy as np
import pytest

import tombola
from tombola import Add, Finish, Kind, Settings, Trie

ITEMS = [[5, 1, 2], [5, 1, 3], [7, 0, 0], [5, 1, 3]]
NAMES = ["a", "b", "ç", 12]


@pytest.fixture
def shelved(sampler):
    sampler.put_trie("shop", Trie.build(ITEMS, NAMES))
    yield sampler
    sampler.drop_trie("shop")


def test_every_form_of_a_catalog_builds_the_same_trie(tmp_path):
    done = []
    trie = Trie.build(ITEMS, progress=done.append)
    assert (trie.info.items, trie.info.sequences, trie.level(1), done[-1]) == (4, 3, (2, 1), 1)
    trie.save(tmp_path / "t")
    others = [
        Trie.open(tmp_path / "t"),
        Trie.open(tmp_path / "t", copy=False),
        Trie.build(iter(ITEMS)),
    ]
    others += [Trie.build(np.array(ITEMS, kind, order=order)) for kind in "iqB" for order in "CF"]
    assert {other.info for other in others} == {trie.info}


def test_a_bad_catalog_or_file_is_refused(tmp_path):
    for items, ids, cause in [
        ([[1], [1, 2]], None, "prefix"),
        ([], None, "at least one item"),
        ([[2**40]], None, "items"),
        ([[1]], ["a", "b"], "2 ids for 1"),
        ([[1]], ["caf\udce9"], "not UTF-8"),
    ]:
        with pytest.raises(tombola.InvalidArgumentError, match=cause):
            Trie.build(items, ids)
    assert Trie.build([[1], [1, 2]], end_token=0).info.max_length == 3
    with pytest.raises(ZeroDivisionError):
        Trie.build(ITEMS, progress=lambda _: 1 / 0)
    with pytest.raises(tombola.BadFileError, match="absent"):
        Trie.open(tmp_path / "absent")


def test_what_has_no_order_or_would_lose_its_ids_is_refused():
    for items, ids, cause in [
        ([[1], [2]], {"a", "b"}, "neither may be a set"),
        ({(1,), (2,)}, ["a", "b"], "neither may be a set"),
        ({(1, 2): "a"}, ["a"], "items is a mapping"),
        ([[True, False]], None, "not bool"),
        ([np.array([True, False])], None, "not (numpy.)?bool"),
        (np.array([[True, False]]), None, "must hold integers"),
        ([[1]], [True], "not bool"),
        ([{9, 1}], None, "must be in order"),
        ([[1], [2]], {0: "a", 1: "b"}, "keys are row numbers"),
        ([[1], [2]], {np.int64(1): "b", np.int64(0): "a"}, "keys are row numbers"),
    ]:
        with pytest.raises(TypeError, match=cause):
            Trie.build(items, ids)


def test_a_mapping_with_other_keys_gives_them_as_ids():
    for catalog in ({"a": [1], "b": [2]}, {1: [1], 2: [2]}, {"0": [1], "1": [2]}):
        trie = Trie.build(catalog.values(), ids=catalog)
        assert list(trie) == [(str(key), tokens) for key, tokens in catalog.items()]


VOCAB = {"<a_1>": 11, "<a_2>": 12, "<b_3>": 23, "</s>": 0, "New": 11, "Old": 12, "York": 23}
PLACES = Trie.build([[11, 23], [11, 23], [12, 23]], ["x", 7, "y"])


class Tokenizer:
    """What is used of one of transformers; tests/models has real ones."""

    def get_vocab(self):
        return VOCAB

    def __call__(self, texts, add_special_tokens):
        return {
            "input_ids": [[0] * add_special_tokens + [*map(VOCAB.get, t.split())] for t in texts]
        }


@pytest.mark.parametrize(
    ("items", "options"),
    [
        ({"x": [11, 23], 7: (11, 23), "y": np.array([12, 23])}, {}),
        ({"x": [1, 3], 7: [1, 3], "y": [2, 3]}, {"offsets": np.array([10, 20])}),
        (np.array([[1], [1], [2]]), {"ids": ["x", 7, "y"], "offsets": [10], "end_token": 23}),
        ({"x": ["<a_1>", "<b_3>"], 7: "<a_1><b_3>", "y": "<a_2> <b_3>"}, {"vocab": VOCAB}),
        ({"x": "<a_1>", 7: ["New"], "y": "Old"}, {"tokenizer": Tokenizer(), "end_token": "York"}),
        (
            np.array(["New York", "New York", "Old York"]),
            {"ids": ["x", 7, "y"], "tokenizer": Tokenizer()},
        ),
        ({(11, 23): ["x", 7], (12, 23): "y", (1, 2): []}, {}),
        ({"11,23": {"x", 7}, "[12, 23]": "y"}, {}),
        ({"<a_1><b_3>": ["x", 7], "<a_2><b_3>": ["y"]}, {"vocab": VOCAB}),
    ],
)
def test_a_catalog_may_be_kept_in_many_forms(items, options):
    assert list(Trie.build(items, **options)) == list(PLACES)


def test_plain_names_are_their_own_ids_and_may_have_several_end_tokens():
    trie = Trie.build(["New", "New York"], tokenizer=Tokenizer(), end_token=[5, "</s>"])
    assert list(trie) == [("New", [11, 5, 0]), ("New York", [11, 23, 5, 0])]


@pytest.mark.parametrize(
    ("items", "options", "cause"),
    [
        (["New York"], {"vocab": VOCAB}, "'New York' is plain text, which needs a tokenizer"),
        ([["<a_1>"]], {}, "token names need a vocab"),
        (["<a_1><b_9>"], {"tokenizer": Tokenizer()}, "no token '<b_9>'"),
        ([["<a_1>"]], {"tokenizer": VOCAB}, "as vocab"),
        ([["<a_1>"]], {"vocab": VOCAB, "offsets": [1]}, "offsets are for codes"),
        ("New", {"tokenizer": Tokenizer()}, "items is a string"),
        ({"1,2": {"id": 3}}, {}, "is a mapping"),
        ({"1,2": [3, 4]}, {}, "either the keys or the values"),
        ({"1,2": [3], "1,3": [4], "NA": [5]}, {}, "the key 'NA'"),
    ],
)
def test_an_unclear_catalog_is_refused_with_the_way_out(items, options, cause):
    with pytest.raises((TypeError, tombola.InvalidArgumentError), match=cause):
        Trie.build(items, **options)


def test_an_updated_trie_is_that_of_the_changed_catalog():
    updated = PLACES.updated({"y": [3], "z": [4]}, remove=["y", 7], offsets=[10], end_token=23)
    assert updated.info == Trie.build({"x": [11, 23], "y": [13, 23], "z": [14, 23]}).info
    assert [item.id for item in PLACES.updated(remove={"x", "y"})] == ["7"]
    with pytest.raises(tombola.InvalidArgumentError, match='no item "z" to remove'):
        PLACES.updated(remove=["z"])


def test_a_pickled_trie_is_the_same_and_a_damaged_one_is_refused():
    pickled = pickle.dumps(PLACES)
    assert list(pickle.loads(pickled)) == list(PLACES)
    with pytest.raises(tombola.BadFileError, match="checksum"):
        pickle.loads(pickled.replace(b"7xy", b"7xz"))


def test_writing_over_its_file_does_not_change_an_open_trie(tmp_path):
    Trie.build(ITEMS).save(tmp_path / "t")
    Trie.build([[6, 1, 2], [6, 1, 3], [7, 0, 1], [6, 1, 3]]).save(tmp_path / "other")
    trie = Trie.open(tmp_path / "t")
    (tmp_path / "t").write_bytes((tmp_path / "other").read_bytes())
    assert [item.tokens for item in trie] == sorted(ITEMS)


def test_a_trie_is_a_collection_of_its_items():
    trie = Trie.build(ITEMS, NAMES)
    assert len(trie) == 4
    assert list(trie) == [("a", [5, 1, 2]), ("b", [5, 1, 3]), ("12", [5, 1, 3]), ("ç", [7, 0, 0])]
    for present in [*trie, "ç", 12, np.array(12), (5, 1, 2), np.array([7, 0, 0]), (12, [5, 1, 3])]:
        assert present in trie
    for absent in ["c", "", 5, [], [5, 1], [5, 1, 2, 0], [5, 1, -1], ("a", [5, 1, 3])]:
        assert absent not in trie


def test_tries_are_listed_by_name(shelved):
    assert shelved.list_tries().tries == {"shop": Trie.build(ITEMS, NAMES).info}
    with pytest.raises(tombola.UnknownTrieError, match="other"):
        shelved.apply(Add(1, trie="other"))


def test_transitions_give_children_and_masks(shelved):
    root = Trie.build(ITEMS, NAMES).transition([0, tombola.NO_NODE], vocab_size=70)
    assert root.tokens.tolist() == [[5, 7], [-1, -1]]
    assert root.valid.sum(1).tolist() == root.child_counts.tolist() == [2, 0]
    assert np.argwhere(root.masks).tolist() == [[0, 5], [0, 7]]
    below = shelved.transition("shop", root.next_nodes[0], width=3, vocab_size=70, packed=True)
    assert below.tokens.tolist() == [[1, -1, -1], [0, -1, -1]]
    assert (below.masks.tolist(), below.union_mask.tolist()) == ([[2, 0], [1, 0]], [3, 0])


def test_endings_of_steps_in_flight_name_their_items(shelved, logits):
    adds = [
        Add(0, output=[7, 0], trie="shop"),
        Add(1, output=[5, 1], trie="shop", excluded=["a", 12]),
    ]
    pending = [shelved.submit(logits[0], add.sequence, changes=[add]) for add in adds]
    second, first = (each.wait() for each in reversed(pending))
    assert first.endings == {0: [([7, 0, 0], Finish.TRIE_LEAF, 0, 0, ["ç"])]}
    assert second.endings[0][0].items == ["b"]


def test_a_search_ranks_the_catalog(shelved, logits):
    shelved.apply(Add(1, Settings(beam_width=4), trie="shop"))
    for row in logits[:3]:
        results = shelved.step(row, 1, kinds=Kind.BEAM, logits_counts=1, token_stride=4)
    exact = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    expected = sorted(((exact[range(3), item].sum(), item) for item in ITEMS[:3]), reverse=True)
    assert results.finishes[0] == Finish.SEARCH_DONE
    assert [(end.score, end.tokens) for end in results.endings[0]] == [
        (pytest.approx(score, abs=1e-4), item) for score, item in expected
    ]
