"""Beams and tries in `generate`, against transformers' own search with a prefix function."""

import random
from types import SimpleNamespace

import pytest
import torch
import transformers

import tombola
import tombola.transformers

OURS = {"custom_generate": tombola.transformers.generate}
IN_FULL = {"return_dict_in_generate": True, "output_scores": True, "output_logits": True}
VOCAB, END = 32, 31
PADDED = torch.tensor([[END, END, END, 5], [8, 9, 10, 11], [END, 12, 13, 1]])
UNPADDED = torch.tensor([[5, 6, 7, 5], [8, 9, 10, 11]])
TOKENS = {"vocab_size": VOCAB, "bos_token_id": 0, "eos_token_id": END, "pad_token_id": END}


def tiny(kind):
    """A random model whose large weights keep its scores far apart."""
    torch.manual_seed(0)
    if kind == "t5":
        sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
        config = transformers.T5Config(**TOKENS, **sizes, decoder_start_token_id=0)
        return transformers.T5ForConditionalGeneration(config).eval()
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"initializer_range": 0.4, "tie_word_embeddings": False}
    if kind == "mistral":
        sizes |= {"intermediate_size": 16, "num_key_value_heads": 1, "sliding_window": 3}
    if kind == "lfm2":
        sizes |= {"intermediate_size": 16, "num_key_value_heads": 1}
        sizes |= {"layer_types": ["conv", "full_attention"]}
    config = transformers.AutoConfig.for_model(kind, **TOKENS, **sizes)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


@pytest.fixture(scope="module")
def gpt2():
    return tiny("gpt2")


def catalog(seed=0, count=60, lengths=(1, 2, 3, 4), ending=(END,)):
    """Items by id. Their few tokens make them share prefixes, and some share a whole sequence."""
    chance = random.Random(seed)
    return {
        f"item {number}": [*chance.choices(range(2, 11), k=chance.choice(lengths)), *ending]
        for number in range(count)
    }


def trie_of(items):
    return tombola.Trie.build(list(items.values()), list(items))


def prefix_function(catalogs, start):
    """What users write today, with a catalog for each prompt."""

    def allowed(prompt, ids):
        output, depth = ids[start:].tolist(), len(ids) - start
        below = [item for item in catalogs[prompt].values() if item[:depth] == output]
        return list({item[depth] for item in below if len(item) > depth}) or [END]

    return allowed


def run(model, prompts=PADDED, **options):
    defaults = {"num_beams": 4, "num_return_sequences": 4, "max_new_tokens": 6, **IN_FULL}
    return model.generate(prompts, attention_mask=(prompts != END).long(), **defaults | options)


def assert_same(found, expected):
    assert type(found) is type(expected)
    # Short of results, transformers fills in copies whose scores are around -1e9.
    real = expected.sequences_scores > -1e7
    assert found.sequences_scores.isfinite().tolist() == real.tolist()
    for name in ("sequences", "beam_indices"):
        width = found[name].shape[1]
        assert width == expected[name].shape[1] or not real.all()
        assert found[name][real].tolist() == expected[name][real, :width].tolist()
    scores = (each.sequences_scores[real] for each in (found, expected))
    torch.testing.assert_close(*scores, atol=1e-4, rtol=0)
    # transformers goes on scoring beams that are dead, so only those on a result's path compare.
    for step, slots in enumerate(found.beam_indices.T):
        for name in ("scores", "logits"):
            ours, theirs = (each[name][step][slots[slots >= 0]] for each in (found, expected))
            torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-5)


def assert_names_its_items(found, catalogs, start, may_lack_some=False):
    each = len(found.sequences) // len(catalogs)
    for row, (output, ids) in enumerate(
        zip(found.sequences[:, start:], found.item_ids, strict=True)
    ):
        items = catalogs[row // each].items()
        reached = {name for name, item in items if output[: len(item)].tolist() == item}
        assert set(ids) == reached
        assert reached or may_lack_some


def favour_threes(_, scores):
    return scores + 2 * (torch.arange(VOCAB) == 3)


SEARCHES = [
    {},
    {"num_beams": 9, "num_return_sequences": 2},
    {"length_penalty": 0.0},
    {"length_penalty": 2.0, "early_stopping": "never"},
    {"early_stopping": True},
    {"repetition_penalty": 1.5},
    {"no_repeat_ngram_size": 2},
    {"bad_words_ids": [[4], [2, 3]], "suppress_tokens": [9]},
    {"sequence_bias": [[[7], 2.0], [[7, 2], 3.0]]},
    {"sequence_bias": [[[7], 2.0], [[7, 2], 3.0]], "repetition_penalty": 1.5},
    {"min_new_tokens": 3},
    {"renormalize_logits": True},
    {"renormalize_logits": True, "repetition_penalty": 1.5},
    {"logits_processor": [favour_threes]},
    {"use_cache": False},
    {"cache_implementation": "static"},
]


@pytest.mark.parametrize("prompts", [UNPADDED, PADDED], ids=["unpadded", "padded"])
@pytest.mark.parametrize("options", SEARCHES, ids=" ".join)
def test_a_search_is_transformers_own_with_a_trie_and_without(gpt2, prompts, options):
    free = {"eos_token_id": [END, 5], **options}
    assert_same(run(gpt2, prompts, **OURS, **free), run(gpt2, prompts, **free))
    catalogs = [catalog()] * len(prompts)
    found = run(gpt2, prompts, **OURS, **options, trie=trie_of(catalogs[0]))
    allowed = prefix_function(catalogs, prompts.shape[1])
    assert_same(found, run(gpt2, prompts, **options, prefix_allowed_tokens_fn=allowed))
    assert_names_its_items(found, catalogs, prompts.shape[1], "min_new_tokens" in options)


@pytest.mark.parametrize("kind", ["t5", "mistral", "mamba", "lfm2"])
@pytest.mark.parametrize("seed", range(2))
def test_so_it_is_for_other_kinds_of_model_and_cache(kind, seed):
    model, items, start = tiny(kind), catalog(seed), 1 if kind == "t5" else PADDED.shape[1]
    # There are fewer first tokens than beams, so the model's batch grows twice.
    wide = {"num_beams": 12, "num_return_sequences": 5}
    expected = run(model, **wide, prefix_allowed_tokens_fn=prefix_function([items] * 3, start))
    assert_same(run(model, **wide, **OURS, trie=trie_of(items)), expected)
    assert_same(run(model, **OURS), run(model))


def test_so_it_is_for_real_models(model, tokenizer):
    t5 = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")
    t5_tokenizer = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
    names = ["Paris", "Rome", "New York", "New York City", "New Delhi", "San Marino", "Berlin"]
    texts = ["The capital of France is", "The Statue of Liberty stands in the harbor of"]
    for each, words in ((model, tokenizer), (t5, t5_tokenizer)):
        encode, end = words.encode, words.eos_token_id
        items = {name: [*encode(f" {name}", add_special_tokens=False), end] for name in names}
        options = {**words(texts, return_tensors="pt", padding=True), **IN_FULL}
        options |= {"num_beams": 4, "num_return_sequences": 3, "max_new_tokens": 6}
        start = 1 if each is t5 else options["input_ids"].shape[1]
        found = each.generate(**options, **OURS, trie=trie_of(items))
        allowed = prefix_function([items] * 2, start)
        assert_same(found, each.generate(**options, prefix_allowed_tokens_fn=allowed))
        assert_names_its_items(found, [items] * 2, start)


def test_a_prefix_function_still_works_in_a_search(gpt2):
    allowed = prefix_function([catalog(seed) for seed in range(3)], PADDED.shape[1])
    options = {"prefix_allowed_tokens_fn": allowed}
    assert_same(run(gpt2, **OURS, **options), run(gpt2, **options))


def test_embeddings_can_take_the_place_of_a_searchs_prompt(gpt2):
    options = {"inputs_embeds": gpt2.transformer.wte(UNPADDED), "max_new_tokens": 4, "num_beams": 3}
    assert torch.equal(gpt2.generate(**options, **OURS), gpt2.generate(**options))


def test_the_model_runs_each_prompt_once_and_then_only_live_beams(gpt2):
    shapes, trie = [], tombola.Trie.build([[2, 5, 1], [2, 6, 1], [3, 5, 1]])
    with gpt2.transformer.wte.register_forward_pre_hook(lambda _, ids: shapes.append(ids[0].shape)):
        run(gpt2, **OURS, trie=trie, num_beams=50)
    assert shapes == [(3, 4), (3 * 2, 1), (3 * 3, 1)]


def test_codes_of_one_length_need_no_end_token(gpt2, sampler):
    items = catalog(lengths=[3], ending=())
    allowed = prefix_function([items] * 3, PADDED.shape[1])
    expected = run(gpt2, prefix_allowed_tokens_fn=allowed, max_new_tokens=3)
    assert_same(run(gpt2, **OURS, trie=trie_of(items), sampler=sampler), expected)
    assert sampler.list_tries().memory_used == 0, "the call leaves neither a trie nor a search"
    sampler.put_trie("codes", trie_of(items))
    found = run(gpt2, **OURS, trie="codes", sampler=sampler, return_dict_in_generate=False)
    sampler.drop_trie("codes")
    assert torch.equal(found, expected.sequences)


@pytest.mark.parametrize("beams", [1, 4])
def test_an_item_goes_on_past_an_end_token_inside_it(gpt2, beams):
    items = catalog(ending=(END, 1))
    options = {"num_beams": beams, "num_return_sequences": beams}
    assert_names_its_items(run(gpt2, **OURS, **options, trie=trie_of(items)), [items] * 3, 4)


def test_each_prompt_may_exclude_its_own_items(gpt2):
    items = catalog()
    first = run(gpt2, **OURS, trie=trie_of(items)).item_ids
    seen = [first[0], [], first[8] + first[9]]
    left = [{name: item for name, item in items.items() if name not in ids} for ids in seen]
    found = run(gpt2, **OURS, trie=trie_of(items), excluded=seen)
    assert_same(found, run(gpt2, prefix_allowed_tokens_fn=prefix_function(left, 4)))
    assert_names_its_items(found, left, 4)
    for_all = run(gpt2, **OURS, trie=trie_of(items), excluded=iter(seen[2]))
    assert_same(for_all, run(gpt2, prefix_allowed_tokens_fn=prefix_function([left[2]] * 3, 4)))


def test_a_filter_for_all_prompts_or_for_each_leaves_only_its_items(gpt2, sampler):
    items, trie = catalog(), trie_of(catalog())
    names, parts = list(items), [list(items)[:30], list(items), list(items)[1::2]]
    sampler.put_filter("odd", tombola.Filter.build(trie, parts[2]))
    filters = [tombola.Filter.build(trie, parts[0]), None, "odd"]
    for given, allowed in [(filters, parts), (filters[0], [parts[0]] * 3)]:
        left = [{name: items[name] for name in ids if name not in names[:9]} for ids in allowed]
        options = {**OURS, "trie": trie, "filter": given, "excluded": names[:9], "sampler": sampler}
        found = run(gpt2, **options)
        assert_same(found, run(gpt2, prefix_allowed_tokens_fn=prefix_function(left, 4)))
        assert_names_its_items(found, left, 4)
    assert list(sampler.list_filters()) == ["odd"]
    sampler.drop_filter("odd")


def test_a_boost_is_added_to_an_items_score(gpt2, sampler):
    items = {f"item {number}": [2 + number // 3, 2 + number % 3, END] for number in range(9)}
    trie, options = trie_of(items), {**OURS, "length_penalty": 0.0, "sampler": sampler}
    every = run(gpt2, UNPADDED[:1], **options, trie=trie, num_beams=9, num_return_sequences=9)
    (last,) = every.item_ids[-1]
    boosts = tombola.Filter.build(trie, dict.fromkeys(items, 0.0) | {last: 100.0})
    found = run(gpt2, UNPADDED[:1], **options, trie=trie, filter=boosts)
    assert found.item_ids[0] == [last]
    assert found.sequences_scores[0] == pytest.approx(every.sequences_scores[-1] + 100, abs=1e-4)
    with pytest.raises(tombola.InvalidArgumentError, match="boosts"):
        run(gpt2, **options, trie=trie, filter=boosts, num_beams=1, num_return_sequences=1)


def search_by_hand(model, prompt, trie, settings):
    """With no cache and no slots: the model reads each beam whole."""
    with tombola.Sampler() as sampler, torch.no_grad():
        sampler.put_trie("catalog", trie)
        sampler.apply(tombola.Add(1, settings, prompt, trie="catalog"))
        beams = prompt[None]
        while not (step := sampler.step(model(beams).logits[:, -1], 1)).finishes[0]:
            live = slice(step.token_counts[0])
            tokens = torch.from_numpy(step.tokens[0, live, None])
            beams = torch.cat([beams[step.origins[0, live]], tokens], 1)
        return [ending.items for ending in step.endings[0]]


@pytest.mark.parametrize(
    "options",
    [
        {"beam_widths": [1, 6, 4]},
        {"beam_margin": 1.0},
        {"beam_prefix_cap": 1},
        {"beam_prefix_cap": 1, "beam_prefix_length": 2},
        {"beam_sampling": True},
        {"beam_sampling": True, "do_sample": True, "temperature": 3.0, "top_k": 0},
    ],
    ids=" ".join,
)
def test_a_search_takes_the_settings_that_only_tombola_has(gpt2, options):
    trie, wide = trie_of(catalog(count=200, lengths=[3])), {"num_beams": 6, "seed": [5, 6]}
    found = run(gpt2, UNPADDED, **OURS, **wide, **options, trie=trie).item_ids
    assert found != run(gpt2, UNPADDED, **OURS, **wide, trie=trie).item_ids
    settings = {"beam_width": None if "beam_widths" in options else 6, **options}
    settings.pop("do_sample", None)
    for row, prompt in enumerate(UNPADDED):
        expected = search_by_hand(gpt2, prompt, trie, tombola.Settings(**settings, seed=5 + row))
        assert found[4 * row : 4 * row + 4] == (expected + [[]] * 4)[:4]


def test_a_sample_of_sequences_has_their_logprobs_for_scores(gpt2):
    trie = tombola.Trie.build([[token, END] for token in (2, 3, 4, 5)])
    found = run(gpt2, UNPADDED[:1], **OURS, trie=trie, beam_sampling=True, seed=1)
    assert found.sequences_scores.exp().sum().item() == pytest.approx(1, abs=1e-4)


def test_a_catalog_smaller_than_the_results_leaves_the_last_ones_empty(gpt2):
    found = run(gpt2, UNPADDED[:1], **OURS, trie=tombola.Trie.build([[2, END], [3, END]]))
    assert [len(ids) for ids in found.item_ids] == [1, 1, 0, 0]
    assert found.sequences_scores[2:].tolist() == [-torch.inf] * 2
    assert found.sequences[2:, 4:].tolist() == [[END, END]] * 2


@pytest.mark.parametrize("options", [{}, {"repetition_penalty": 1.5}], ids=" ".join)
def test_greedy_decoding_follows_a_trie_as_it_does_a_prefix_function(gpt2, options):
    items, options = catalog(), {"num_beams": 1, "num_return_sequences": 1, **options}
    expected = run(gpt2, **options, prefix_allowed_tokens_fn=prefix_function([items] * 3, 4))
    for output_scores in (False, True):
        found = run(gpt2, **options, **OURS, trie=trie_of(items), output_scores=output_scores)
        assert torch.equal(found.sequences, expected.sequences)
        assert_names_its_items(found, [items] * 3, 4)
    assert torch.equal(found.scores[0], expected.scores[0])


def test_sampling_under_a_trie_draws_what_it_would_under_a_prefix_function(gpt2, sampler):
    items, excluded = catalog(), [f"item {number}" for number in range(30)]
    left = {name: item for name, item in items.items() if name not in excluded}
    options = {**OURS, "num_beams": 1, "num_return_sequences": 8, "sampler": sampler}
    options |= {"do_sample": True, "top_k": 3, "seed": 7}
    allowed = tombola.Filter.build(trie_of(items), [*left, *excluded[:15]])
    found = run(gpt2, **options, trie=trie_of(items), filter=allowed, excluded=excluded[:15])
    expected = run(gpt2, **options, prefix_allowed_tokens_fn=prefix_function([left] * 24, 4))
    assert torch.equal(found.sequences, expected.sequences)
    assert torch.equal(torch.stack(found.scores[:2]), torch.stack(expected.scores[:2]))
    assert_names_its_items(found, [left] * 3, 4)


def test_without_an_end_token_a_row_that_has_its_item_is_padded(gpt2):
    trie = tombola.Trie.build([[2], [3, 4, 5]], ["short", "long"])
    options = {"num_beams": 1, "num_return_sequences": 1, "eos_token_id": None}
    found = run(gpt2, UNPADDED, **OURS, **options, trie=trie, excluded=[["long"], ["short"]])
    assert found.sequences[:, 4:].tolist() == [[2, END, END], [3, 4, 5]]


def test_a_sharded_models_rank_keeps_running_after_its_searches_end(gpt2, monkeypatch):
    expected, answers = run(gpt2, **OURS), iter([True] * 9 + [False])
    monkeypatch.setattr(gpt2, "_has_unfinished_sequences", lambda *_, **__: next(answers))
    passes = []
    with gpt2.register_forward_hook(lambda *_: passes.append(1)):
        assert_same(run(gpt2, **OURS, synced_gpus=True), expected)
    assert len(passes) == 9


@pytest.mark.parametrize(
    "options",
    [
        {"do_sample": True},
        {"max_time": 9.0},
        {"stopping_criteria": [lambda ids, _: ids[:, -1] == 3]},
        {"output_attentions": True},
        {"streamer": SimpleNamespace(put=id)},
    ],
    ids=" ".join,
)
def test_what_a_search_cannot_do_is_refused_by_name(gpt2, options):
    with pytest.raises(tombola.UnsupportedError, match=f"no {next(iter(options))} with num_beams"):
        run(gpt2, UNPADDED[:1], **OURS, **options, num_return_sequences=1, num_beams=2)


def test_a_bad_argument_is_named(gpt2):
    trie = trie_of(catalog(lengths=[3]))
    for options, error, cause in [
        ({"trie": "absent"}, tombola.UnknownTrieError, "absent"),
        ({"trie": [[1, 2]]}, TypeError, "tombola.Trie"),
        ({"trie": trie, "max_new_tokens": 3}, tombola.NothingLeftError, "raise max_new_tokens"),
        ({"trie": trie, "excluded": [["item 1"]]}, ValueError, "1 lists for 3 prompts"),
        ({"trie": trie, "excluded": "item 1"}, TypeError, "excluded"),
        ({"trie": trie, "excluded": {0: ["item 1"]}}, TypeError, "mapping"),
        ({"beam_widths": [4, 2]}, ValueError, "num_return_sequences"),
        ({"excluded": ["item 1"]}, ValueError, "no trie"),
        ({"trie": trie, "filter": "absent"}, tombola.Error, "absent"),
        ({"trie": trie, "filter": {"item 1"}}, TypeError, "tombola.Filter"),
        ({"trie": trie, "filter": ["item 1"]}, ValueError, "Filter.build"),
        ({"filter": tombola.Filter.build(trie, ["item 1"])}, ValueError, "no trie"),
        ({"beam_widths": [9, 4]}, ValueError, "beam_widths has a width over num_beams"),
        ({"beam_margin": 1, "num_beams": 1, "num_return_sequences": 1}, ValueError, "beam_margin"),
        ({"beam_sampling": True, "do_sample": True}, ValueError, "top_k"),
    ]:
        with pytest.raises(error, match=cause):
            run(gpt2, **OURS, **options)
