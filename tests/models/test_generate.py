import pytest
import torch
import transformers

import tombola
import tombola.transformers

PROMPTS = ["The cat", "One, two, three, one, two, three, one,"]
OURS = {"custom_generate": tombola.transformers.generate}


@pytest.fixture
def generate(model, tokenizer):
    def call(prompts=PROMPTS, **options):
        inputs = tokenizer(prompts, return_tensors="pt", padding=True)
        return model.generate(**inputs, **{"max_new_tokens": 8, "pad_token_id": 50256, **options})

    return call


def halve_commas(_, scores):
    return scores.index_add(1, torch.tensor([11]), scores[:, 11:12], alpha=-0.5)


@pytest.mark.parametrize(
    "options",
    [
        {"repetition_penalty": 1.5},
        {"no_repeat_ngram_size": 2},
        {"bad_words_ids": [[734, 11], [318]]},
        {"suppress_tokens": [318, 734, 60000]},
        {"eos_token_id": [11, 13]},
        {"eos_token_id": [11, 13], "min_new_tokens": 3},
        {"sequence_bias": [[[11, 1115], -20.0]], "repetition_penalty": 1.2},
        {"logits_processor": [halve_commas, transformers.RepetitionPenaltyLogitsProcessor(3.0)]},
        {"prefix_allowed_tokens_fn": lambda row, ids: [100 + row, 200 + len(ids)]},
        {"stopping_criteria": [lambda ids, _: ids[:, -1] == 734]},
    ],
    ids=" ".join,
)
def test_greedy_text_is_transformers_own(generate, options):
    expected = generate(**options)
    assert not torch.equal(expected, generate(**OURS)), "the options must matter"
    assert torch.equal(generate(**OURS, **options), expected)


def test_plain_greedy_text_is_transformers_own_embedded_and_served(generate, sampler):
    assert torch.equal(generate(**OURS, sampler=sampler), generate())


def test_an_encoder_decoder_gives_transformers_own_text():
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
    texts = [f"translate English to German: {text}" for text in ("Hello.", "The house is small.")]
    inputs = {**tokenizer(texts, return_tensors="pt", padding=True), "max_new_tokens": 9}
    assert torch.equal(model.generate(**inputs, **OURS), model.generate(**inputs))


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 5.0},
        {"top_k": 0, "top_p": 0.6, "min_p": 0.1, "temperature": 1.3, "repetition_penalty": 1.3},
        {"top_k": 0, "typical_p": 0.3, "sequence_bias": [[[11], 2.0], [[11, 734], -3.0]]},
        {"top_k": 0, "epsilon_cutoff": 0.01, "temperature": 1.5},
        {"top_k": 300, "eta_cutoff": 0.3, "temperature": 1.5},
    ],
    ids=" ".join,
)
def test_draws_are_from_the_distribution_that_transformers_makes(generate, options):
    options = {
        **options,
        "do_sample": True,
        "num_return_sequences": 3,
        "seed": [4, 5],
        "min_new_tokens": 8,
    }
    found = generate(**OURS, **options, return_dict_in_generate=True, output_scores=True)
    assert torch.equal(generate(**OURS, **options), found.sequences)
    for row, output in enumerate(found.sequences[:, -8:]):
        for position, scores in enumerate(found.scores):
            assert 1 <= scores[row].isfinite().sum() < 5000
            state = tombola.State(output=output[:position], sample_index=row % 3)
            assert tombola.sample(scores[row], state, seed=4 + row // 3) == output[position]
    assert len(found.sequences.unique(dim=0)) == 6


def test_scores_are_transformers_own(generate):
    options = {"return_dict_in_generate": True, "output_scores": True, "repetition_penalty": 1.5}
    assert torch.equal(
        torch.stack(generate(**OURS, **options).scores), torch.stack(generate(**options).scores)
    )


def test_a_seed_of_its_own_gives_a_prompt_its_text_in_any_batch(generate):
    options = {**OURS, "do_sample": True}
    alone = generate(PROMPTS[:1], **options, seed=7)[0, -8:]
    assert torch.equal(generate(PROMPTS[::-1], **options, seed=[7, 7])[1, -8:], alone)


def test_torchs_seed_replays_a_call_whose_rows_differ(generate):
    texts = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        texts.append(generate(["The cat"] * 2, **OURS, do_sample=True).tolist())
    assert texts[0] == texts[1] != texts[2]
    assert texts[0][0] != texts[0][1]


def test_a_streamer_gets_the_whole_text_and_its_end(generate, tokenizer):
    streamer = transformers.TextIteratorStreamer(tokenizer, timeout=1)
    (tokens,) = generate(PROMPTS[:1], **OURS, streamer=streamer)
    assert "".join(streamer) == tokenizer.decode(tokens)


@pytest.mark.parametrize("strings", [" two", ["o, t", "is a"]], ids=str)
def test_stop_strings_end_a_row_where_transformers_does(generate, tokenizer, strings):
    options = {"stop_strings": strings, "tokenizer": tokenizer}
    expected = generate(**options)
    assert not torch.equal(expected, generate()), "the strings must matter"
    assert torch.equal(generate(**OURS, **options), expected)
    criteria = [transformers.StopStringCriteria(tokenizer, strings)]
    assert torch.equal(generate(**OURS, stopping_criteria=criteria), expected)


def test_stop_strings_need_the_tokenizer(generate):
    with pytest.raises(tombola.InvalidArgumentError, match="tokenizer="):
        generate(**OURS, stop_strings="three")


@pytest.mark.parametrize(
    "options",
    [
        {"top_h": 0.4},
        {"prompt_lookup_num_tokens": 3},
        {"watermarking_config": transformers.WatermarkingConfig()},
    ],
    ids=" ".join,
)
def test_a_setting_that_tombola_lacks_is_refused_by_name(generate, options):
    with pytest.raises(tombola.UnsupportedError, match=f"has no {next(iter(options))}$"):
        generate(**OURS, do_sample=True, **options)


def test_an_assistant_is_refused_and_not_ignored(generate, model):
    with pytest.raises(tombola.UnsupportedError, match="assistant_model"):
        generate(PROMPTS[:1], **OURS, assistant_model=model)
