"""Filters, embedded and served. tests/search holds their searches to brute force."""

import pickle

import numpy as np
import pytest

import tombola
from tombola import Add, Filter, Kind, Settings, Trie

SHOP = Trie.build([[1, 2], [1, 2], [1, 3], [4, 5]], ids=["red", "blue", "lamp", "desk"])
FLAT = np.zeros((1, 8), np.float32)


def ranked(sampler, **state):
    sampler.apply(Add(0, Settings(beam_width=4, length_penalty=0), trie="shop", **state))
    for _ in range(2):
        results = sampler.step(FLAT, sequences=[0], kinds=Kind.BEAM, logits_counts=[1])
    sampler.apply(tombola.Drop(0))
    return [(each.items, round(each.score + 2 * np.log(8), 4)) for each in results.endings[0]]


def test_a_named_filter_picks_and_boosts_items(sampler):
    sale = Filter.build(SHOP, {"blue": 1, "desk": 2.5})
    sampler.put_trie("shop", SHOP)
    sampler.put_filter("sale", sale)
    assert sampler.list_filters() == {"sale": sale.info}
    assert "sale" not in sampler.list_tries().tries
    assert ranked(sampler, filter="sale") == [(["desk"], 2.5), (["blue"], 1)]
    assert ranked(sampler, filter=sale.info.hash, excluded=["desk"]) == [(["blue"], 1)]
    with pytest.raises(tombola.InvalidArgumentError, match="sale has boosts"):
        sampler.sample(FLAT, tombola.State(trie="shop", filter="sale"))
    sampler.put_filter("sale", Filter.build(SHOP, ["desk"]))
    assert sampler.sample(FLAT[0], tombola.State(trie="shop", filter="sale")) == 4
    sampler.drop_filter("sale")
    with pytest.raises(tombola.UnknownTrieError, match="no filter sale"):
        ranked(sampler, filter="sale")
    sampler.drop_trie("shop")


def test_every_way_to_give_the_same_items_makes_one_filter(tmp_path):
    trie = Trie.build(np.arange(12).reshape(6, 2))
    plain = Filter.build(trie, [1, 4])
    for ids in (["4", "1"], {1, 4}, np.array([4, 1, 4]), np.array(["1", "4"]), iter([1, 4])):
        assert Filter.build(trie, ids).info == plain.info
    boosted = Filter.build(trie, np.array([1, 4], np.int32), np.array([0.5, -1.0]))
    assert Filter.build(trie, {4: -1, "1": 0.5}).info == boosted.info != plain.info
    boosted.save(tmp_path / "f.filter")
    assert Filter.open(tmp_path / "f.filter").info == boosted.info
    assert pickle.loads(pickle.dumps(boosted)).info == boosted.info
    assert (len(boosted), boosted.info.trie, len(Filter.build(trie, []))) == (2, trie.info.hash, 0)


@pytest.mark.parametrize(
    ("ids", "boosts", "error", "cause"),
    [
        (["red", "sofa"], None, tombola.InvalidArgumentError, 'no item "sofa"'),
        (["red"], [1, 2], tombola.InvalidArgumentError, "2 boosts for 1 ids"),
        (["red"], [np.inf], tombola.InvalidArgumentError, "finite"),
        (np.array([-1]), None, tombola.InvalidArgumentError, "ids"),
        ({"red", "blue"}, [1, 2], TypeError, "order"),
        (np.array([True, False]), None, TypeError, "mask"),
        ([True, False], None, TypeError, "bool"),
        ({"red": True, "blue": False}, None, TypeError, "true or false"),
        ("red", None, TypeError, "ids"),
        (None, None, TypeError, "ids"),
    ],
)
def test_bad_items_are_refused_by_name(ids, boosts, error, cause):
    with pytest.raises(error, match=cause):
        Filter.build(SHOP, ids, boosts)
