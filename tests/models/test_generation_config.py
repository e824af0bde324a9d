"""The adapter against transformers' own loop, on a random model small enough for many calls."""

from pathlib import Path

import pytest
import torch
import transformers

import tombola
import tombola.transformers

OURS = {"custom_generate": tombola.transformers.generate}
VOCAB, END = 32, 31
UNPADDED = torch.tensor([[5, 6, 7, 5], [8, 9, 10, 11], [12, 12, 13, 1]])
PADDED = torch.tensor([[END, END, END, 5], [8, 9, 10, 11], [END, 12, 13, 1]])


@pytest.fixture(scope="module")
def tiny():
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=VOCAB,
        n_embd=16,
        n_layer=1,
        n_head=2,
        bos_token_id=0,
        eos_token_id=END,
        pad_token_id=END,
        tie_word_embeddings=False,
    )
    return transformers.GPT2LMHeadModel(config).eval()


@pytest.fixture
def generate(tiny):
    def call(prompts=UNPADDED, **options):
        options = {"attention_mask": (prompts != END).long(), "max_new_tokens": 12, **options}
        return tiny.generate(prompts, **options).tolist()

    return call


@pytest.fixture
def with_logits(tiny):
    """Changes the model's logits in a way that no logits processor knows of."""
    hooks = []
    yield lambda change: hooks.append(
        tiny.lm_head.register_forward_hook(lambda _, __, logits: change(logits))
    )
    for hook in hooks:
        hook.remove()


def favouring(*tokens):
    """These tokens lead, in this order, by less than a repetition penalty of 1.2 takes away."""
    values = torch.tensor([10.0 - 0.5 * place for place in range(len(tokens))])
    return lambda logits: logits.index_copy(
        -1, torch.tensor(tokens), values.expand(*logits.shape[:-1], -1)
    )


def test_the_manual_names_this_release():
    release = ".".join(transformers.__version__.split(".")[:2])
    assert f" {release}" in Path("docs/transformers.md").read_text().split("```")[0]


# Each changes the text of a model that favours 5, 6, END and 7.
SETTINGS = [
    {"repetition_penalty": 1.2},
    {"repetition_penalty": 1.2, "no_repeat_ngram_size": 1},
    {"repetition_penalty": 1.2, "renormalize_logits": True},
    {"repetition_penalty": 1.2, "min_new_tokens": 5},
    {"repetition_penalty": 1.2, "min_length": 9},
    {"repetition_penalty": 1.2, "bad_words_ids": [[END], [6]]},
    {"encoder_repetition_penalty": 0.8},
    {"no_repeat_ngram_size": 2},
    {"encoder_no_repeat_ngram_size": 1},
    {"bad_words_ids": [[5, 5], [END, 5, 6]]},
    {"bad_words_ids": [[8, 9, 10, 11, 5], [5, 5]]},
    {"sequence_bias": [[[5, 7], 3.0]]},
    {"suppress_tokens": [5, 6]},
    {"begin_suppress_tokens": [5]},
    {"forced_eos_token_id": END},
    {"exponential_decay_length_penalty": (2, 1.1)},
    {"eos_token_id": [5, END]},
    {"max_time": 0.0},
    {"watermarking_config": transformers.WatermarkingConfig()},
]


@pytest.mark.parametrize("prompts", [UNPADDED, PADDED], ids=["unpadded", "padded"])
@pytest.mark.parametrize("options", SETTINGS, ids=" ".join)
def test_greedy_text_is_transformers_own(generate, with_logits, prompts, options):
    with_logits(favouring(5, 6, END, 7))
    expected = generate(prompts, **options)
    assert expected != generate(prompts), "the options must matter"
    assert generate(prompts, **OURS, **options) == expected


@pytest.mark.parametrize(
    ("prompts", "options"),
    [(UNPADDED[:, :1], {"forced_bos_token_id": 3}), (UNPADDED[:1], {"guidance_scale": 9.0})],
    ids=["forced_bos_token_id", "guidance_scale"],
)
def test_so_it_is_under_settings_for_one_token_or_one_prompt(generate, prompts, options):
    assert generate(prompts, **OURS, **options) == generate(prompts, **options) != generate(prompts)


def test_a_nan_fails_unless_invalid_values_are_removed(generate, with_logits):
    with_logits(lambda logits: logits.index_fill(-1, torch.tensor([3]), torch.nan))
    with pytest.raises(tombola.BadLogitsError):
        generate(**OURS)
    assert generate(**OURS, remove_invalid_values=True) == generate(remove_invalid_values=True)


def test_embeddings_can_take_the_place_of_a_prompt(tiny):
    options = {"inputs_embeds": tiny.transformer.wte(UNPADDED), "max_new_tokens": 8}
    options |= {"repetition_penalty": 1.5, "min_new_tokens": 3}
    assert torch.equal(tiny.generate(**options, **OURS), tiny.generate(**options))


def test_a_prompt_may_have_ids_that_have_no_logit(tiny, generate):
    prompts = torch.tensor([[5, -200, 6]])
    with tiny.transformer.wte.register_forward_pre_hook(lambda _, ids: ids[0] % VOCAB):
        assert generate(prompts, **OURS) == generate(prompts)


def allowing_only(answers):
    def allow(ids, scores):
        allowed = torch.full_like(scores, -torch.inf)
        for row, answer in enumerate(answers):
            allowed[row, answer[ids.shape[1] - UNPADDED.shape[1] :][:1]] = 0
        return scores + allowed

    return [allow]


@pytest.mark.parametrize("do_sample", [False, True])
def test_a_row_that_has_ended_is_not_drawn(generate, sampler, do_sample):
    processors = allowing_only([[3, END], [4, 5, 6, END]])
    options = {**OURS, "sampler": sampler, "do_sample": do_sample, "pad_token_id": 0}
    found = generate(UNPADDED[:2], **options, logits_processor=processors)
    assert [row[4:] for row in found] == [[3, END, 0, 0], [4, 5, 6, END]]


def test_nor_is_one_that_a_criterion_has_stopped(generate):
    options = {
        "logits_processor": allowing_only([[3], [4, 5, END]]),
        "stopping_criteria": [lambda ids, _: ids[:, -1] == 3],
    }
    assert generate(UNPADDED[:2], **OURS, **options) == generate(UNPADDED[:2], **options)


def test_a_running_row_with_nothing_left_still_fails(generate):
    with pytest.raises(tombola.NothingLeftError):
        generate(UNPADDED[:2], **OURS, logits_processor=allowing_only([[3], [4, 5, END]]))


def test_without_an_end_token_a_stopped_row_goes_on_as_in_transformers(generate):
    options = {"eos_token_id": None, "stopping_criteria": [lambda ids, _: ids[:, 0] == 5]}
    assert generate(**OURS, **options) == generate(**options)


def test_a_loop_that_stops_one_step_late_gives_the_same_text(generate, monkeypatch):
    """transformers defers its check like this on some accelerators."""
    options = {**OURS, "logits_processor": allowing_only([[3, END]])}
    late = iter([False, False, True])
    monkeypatch.setattr(transformers.generation.utils.StopCheck, "__call__", lambda *_: next(late))
    assert generate(UNPADDED[:1], **options)[0][4:] == [3, END, END]


def test_one_seed_gives_many_prompts_independent_texts(generate):
    prompts = torch.cartesian_prod(torch.arange(10), torch.arange(20))
    found = generate(prompts, **OURS, do_sample=True, seed=7, min_new_tokens=12)
    assert len({tuple(row[2:]) for row in found}) == 200


def test_under_one_seed_a_rows_number_is_its_sample_index(generate, with_logits):
    with_logits(torch.zeros_like)
    found = generate(**OURS, do_sample=True, seed=7, num_return_sequences=2, max_new_tokens=1)
    states = [tombola.State(tombola.Settings(seed=7), sample_index=row) for row in range(6)]
    assert [row[-1] for row in found] == [tombola.sample([0.0] * VOCAB, each) for each in states]


@pytest.mark.parametrize("seed", [-1, torch.tensor(-1), [-1, None, -1]], ids=str)
def test_seed_minus_one_comes_from_torchs_generator(generate, seed):
    torch.manual_seed(1)
    expected = generate(**OURS, do_sample=True)
    torch.manual_seed(1)
    assert generate(**OURS, do_sample=True, seed=seed) == expected


def test_a_sharded_models_ranks_stay_in_step_by_default(tiny, generate, monkeypatch):
    utilities = transformers.generation.utils
    monkeypatch.setattr(utilities, "is_fsdp_managed_module", lambda _: True)
    monkeypatch.setattr(utilities, "_get_torch_distributed_world_size", lambda: 2)
    synced = []
    monkeypatch.setattr(
        tiny, "_has_unfinished_sequences", lambda _, synced_gpus, **__: synced.append(synced_gpus)
    )
    generate(**OURS)
    assert synced == [True]


@pytest.mark.parametrize(
    "options",
    [{"penalty_alpha": 0.5}, {"dola_layers": "high"}, {"force_words_ids": [[3]]}],
    ids=" ".join,
)
def test_another_loops_setting_is_refused_by_name(generate, options):
    with pytest.raises(tombola.UnsupportedError, match=f"has no {next(iter(options))}$"):
        generate(**OURS, **options)
