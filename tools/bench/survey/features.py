"""Each feature once, as a script for any size. A name describes the large size."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import inputs
from survey.script import TRIE, Parts, Script
from survey.sizes import CODES, ITEM_LENGTH, Size, Tokens, many_rows
from tombola import (
    Add,
    Append,
    Change,
    Drop,
    Fork,
    Kind,
    Probabilities,
    Sampler,
    Settings,
    Sparse,
    State,
    Truncate,
    Update,
    pack_masks,
)

STEPS, DRAFTS = 9, 4
Arrays = Sequence[NDArray[Any]]


def seeded(**values: Any) -> Settings:
    return Settings(seed=1, **values)


def draws(
    rows: NDArray[Any],
    reads: Arrays = (),
    output: Tokens | None = None,
    parts: Parts | None = None,
    **values: Any,
) -> Script:
    """One sequence reads a row a step. The first half of its history is its prompt."""
    halves = np.array_split(output, 2) if output is not None else ()
    steps = [{"logits": row, "sequences": 0, **(parts or {})} for row in rows[:STEPS]]
    return Script([Add(0, seeded(**values), *halves)], steps, reads)


def penalised(size: Size, **values: Any) -> Script:
    return draws(size.rows, [np.unique(size.text)], size.text, **values)


def looping(size: Size) -> Script:
    """Each n-gram has occurred many times over. The rows only peek, and so stay in the loop."""
    text = np.resize(size.ids[:5], size.history)
    return draws(size.rows, [text], text, {"kinds": [Kind.PEEK]}, no_repeat_ngram=32)


def masked(size: Size) -> Script:
    allowed = np.random.default_rng(6).random(size.vocab) < 0.5
    return draws(size.rows, parts={"masks": pack_masks(allowed)}, top_p=0.9)


def sparse(size: Size, **values: Any) -> Script:
    script = draws(size.rows, [size.ids, size.ids], size.text, top_p=0.9, **values)
    script.steps = [
        {"sparse": Sparse([size.ids], [row[size.ids]]), "vocab_size": size.vocab, "sequences": 0}
        for row in size.rows[:STEPS]
    ]
    return script


def stateless(size: Size, reads: Arrays, prompt: Tokens | None = None, **values: Any) -> Script:
    state = State(seeded(**values), prompt)
    return Script([], [{"logits": row, "states": state} for row in size.rows[:STEPS]], reads)


def batch(rows: NDArray[Any], as_ids: Callable[[range], Any], **values: Any) -> Script:
    ids = range(len(rows))
    adds = [Add(row, seeded(**values), sample_index=row) for row in ids]
    return Script(adds, [{"logits": rows, "sequences": as_ids(ids)}] * 3)


def drafted(add: Add, rows: inputs.Rows) -> list[int]:
    drafts: list[int] = []
    with Sampler(threads=1) as drafter:
        drafter.apply(add)
        for row in rows:
            drawn = drafter.step(None, 0, kinds=[Kind.DRAFT], draft_logits=row, drafts=[drafts])
            drafts.append(int(drawn.tokens[0]))
    return drafts


def rounds(size: Size, **values: Any) -> Script:
    """The drafter is close to the target, and under `match` the same: most rows are reached."""
    add, steps = Add(0, seeded(**values)), []
    for first in range(STEPS):
        target = size.rows[first : first + DRAFTS + 1]
        step: Parts = {"logits": target, "sequences": 0, "kinds": [Kind.VERIFY]}
        if values["rule"] != "match":
            blur = np.random.default_rng(first).standard_normal(size.vocab, np.float32) / 4
            step |= {"draft_logits": target[:DRAFTS] + blur, "q_rows": [0]}
        steps.append(step | {"drafts": [drafted(add, step.get("draft_logits", target[:DRAFTS]))]})
    return Script([add], steps, undo=[Truncate(0, 0)])


def long_round(size: Size) -> Script:
    """Every draft is the target's greedy token, with a q of 1, so every row is reached."""
    rows = np.random.default_rng(13).standard_normal((size.width + 1, CODES), np.float32)
    drafts = np.arange(size.width) * 7
    rows[np.arange(size.width), drafts] = 30
    q = Probabilities(drafts[:, None], np.ones((size.width, 1)))
    step = {"logits": rows, "sequences": 0, "kinds": [Kind.VERIFY], "drafts": [drafts]}
    add = Add(0, seeded(rule="block", top_k=50, frequency_penalty=0.1))
    steps = [step | {"draft_probabilities": q, "q_rows": [0]}] * 3
    return Script([add], steps, undo=[Truncate(0, 0)])


def continuation(size: Size) -> Script:
    tokens = size.ids % CODES
    step = {"logits": many_rows(len(tokens)), "sequences": 0, "kinds": [Kind.SCORE_CONTINUATION]}
    steps = [step | {"score_tokens": [tokens], "token_stride": len(tokens)}] * 3
    return Script([Add(0, seeded(frequency_penalty=0.1, logprobs_mode="tempered"))], steps)


def under_trie(size: Size) -> Script:
    steps = [{"logits": row, "sequences": 0} for row in many_rows(ITEM_LENGTH)]
    return Script([Add(0, seeded(), trie=TRIE)], steps, catalog=size.catalog)


def excluding(size: Size) -> Script:
    add = Add(0, seeded(), trie=TRIE, excluded=list(range(size.entries)))
    script = changing([], [add], [Drop(0)], [size.catalog[: size.entries]])
    script.catalog = size.catalog
    return script


def search(size: Size, trie: bool, prompt: Tokens | None = None, **values: Any) -> Script:
    shape = (ITEM_LENGTH - 1, size.width, CODES)
    beam = {"sequences": 0, "kinds": [Kind.BEAM], "logits_counts": size.width}
    steps = [
        beam | {"logits": rows, "token_stride": size.width}
        for rows in np.random.default_rng(14).standard_normal(shape, np.float32) * 2
    ]
    add = Add(0, seeded(beam_width=size.width, **values), prompt, trie=TRIE if trie else None)
    reads = [] if prompt is None else [prompt]
    return Script([add], steps, reads, catalog=size.catalog if trie else None)


def sharded(size: Size, **values: Any) -> Script:
    return draws(size.rows, parts={"begin": 0, "vocab_size": size.vocab}, **values)


def changing(
    setup: Sequence[Add], changes: Sequence[Change], undo: Sequence[Change], reads: Arrays
) -> Script:
    return Script(setup, [{"changes": changes}] * 3, reads, undo)


def long_sequence(size: Size, **values: Any) -> Add:
    return Add(0, seeded(repetition_penalty=1.1, **values), None, size.text)


def rewinding(size: Size, tokens: Tokens) -> Script:
    changes = [Append(0, tokens), Truncate(0, size.history)]
    return changing([long_sequence(size)], changes, [], [tokens, np.unique(size.text)])


def updating(size: Size) -> Script:
    add = long_sequence(size, logit_bias=size.biases)
    update = Update(0, seeded(repetition_penalty=1.1, logit_bias={0: 1.0} | size.biases))
    assert add.settings
    reads = [size.ids, size.ids, np.unique(size.text)]
    return changing([add], [update], [Update(0, add.settings)], reads)


FEATURES: dict[str, Callable[[Size], Script]] = {
    "Greedy": lambda s: draws(s.rows, temperature=0),
    "Temperature": lambda s: draws(s.rows, temperature=0.8),
    "Top-k 10,000": lambda s: draws(s.rows, top_k=s.entries),
    "Top-p, flat f16 rows": lambda s: draws(inputs.flat(s.vocab).astype(np.float16), top_p=0.9),
    "Top-n-sigma": lambda s: draws(s.rows, top_n_sigma=1.0),
    "Typical-p, with min-keep": lambda s: draws(s.rows, typical_p=0.9, min_keep=2),
    "Epsilon and eta cutoffs": lambda s: draws(s.rows, epsilon_cutoff=3e-4, eta_cutoff=6e-4),
    "XTC": lambda s: draws(s.rows, xtc_probability=1.0, xtc_threshold=0.05),
    "Dynamic temperature": lambda s: draws(s.rows, dynatemp_range=0.5, dynatemp_exponent=2.0),
    "Top-p before top-k, by a chain": lambda s: draws(
        s.rows, chain="top_p,top_k", top_p=0.9, top_k=50
    ),
    "Min-p, top-k and top-p in llama.cpp's order": lambda s: draws(
        s.rows, min_p=0.05, top_k=40, top_p=0.95, temperature=0.8, order="llama_cpp"
    ),
    "10,000 banned tokens, and a range": lambda s: draws(
        s.rows, [s.ids], banned_tokens=s.ids, banned_ranges=[(s.vocab - 999, s.vocab)]
    ),
    "10,000 allowed tokens": lambda s: draws(s.rows, [s.ids], allowed_tokens=s.ids),
    "A dense mask, top-p": masked,
    "10,000 bad words": lambda s: draws(s.rows, [s.phrases], s.text, bad_words=s.phrases),
    "No repeated 3-gram, 1M tokens": lambda s: draws(s.rows, [s.text], s.text, no_repeat_ngram=3),
    "No repeated 32-gram, 1M tokens in a loop": looping,
    "10,000 biases": lambda s: draws(s.rows, [s.ids, s.ids], logit_bias=s.biases),
    "Repetition penalty, 1M tokens": lambda s: penalised(s, repetition_penalty=1.2),
    "Frequency and presence, a window of 500,000": lambda s: penalised(
        s,
        frequency_penalty=0.1,
        presence_penalty=0.5,
        penalize_prompt=True,
        penalty_window=s.history // 2,
    ),
    "Penalties on the output, 10,000 exempt": lambda s: penalised(
        s, repetition_penalty=1.2, repetition_in_prompt=False, penalty_exempt=s.ids
    ),
    "No repeated 3-gram in a window, bad words in the output": lambda s: draws(
        s.rows,
        [s.phrases],
        s.text,
        no_repeat_ngram=3,
        no_repeat_ngram_window=100,
        bad_words=s.phrases,
        bad_words_in_prompt=False,
    ),
    "10,000 sequence biases": lambda s: draws(
        s.rows, [s.phrases], s.text, sequence_bias=[(phrase, 1.0) for phrase in s.phrases]
    ),
    "10,000 forced tokens": lambda s: draws(s.rows, forced_tokens=s.ids),
    "DRY, a window of 500,000": lambda s: draws(
        s.rows,
        output=s.text,
        dry_multiplier=0.8,
        dry_base=1.75,
        dry_allowed_length=2,
        dry_window=s.history // 2,
        dry_breakers=s.ids[:4, None],
    ),
    "A thinking budget and loops, 1M tokens": lambda s: draws(
        s.rows,
        output=s.text,
        thinking_start=s.text[:1],
        thinking_end=s.ids[:3],
        thinking_budget=2 * s.history,
        thinking_message=s.ids[3:9],
        loop_period=64,
        loop_count=16,
    ),
    "10,000 stop tokens, before min_tokens": lambda s: draws(
        s.rows, [s.ids], stop_tokens=s.ids, min_tokens=99, max_tokens=999, ignore_stop_tokens=True
    ),
    "10,000 stop sequences": lambda s: draws(s.rows, [s.phrases], stop_sequences=s.phrases),
    "Top-5 logprobs": lambda s: draws(s.rows, parts={"top_stride": 5}, logprobs=5),
    "Top-10,000 processed logprobs": lambda s: draws(
        s.rows, parts={"top_stride": s.entries}, logprobs=s.entries, logprobs_mode="processed"
    ),
    "Tempered logprobs, with the entropy": lambda s: draws(
        s.rows, temperature=0.8, logprobs=0, logprobs_mode="tempered", entropy=True
    ),
    "The kept set of top-p": lambda s: draws(s.rows, top_p=0.9, kept_tokens=128),
    "A continuation of 10,000 over 2,048, penalised": continuation,
    "Scores of 10,000 tokens": lambda s: draws(
        s.rows, [s.ids], parts={"kinds": [Kind.SCORE], "score_tokens": [s.ids]}
    ),
    "Scores of all tokens": lambda s: draws(s.rows, parts={"kinds": [Kind.SCORE_ALL]}),
    "A sparse row of 10,000, unsorted": sparse,
    "A sparse row of 10,000, penalised": lambda s: sparse(s, repetition_penalty=1.2),
    "Stateless, 1M tokens penalised": lambda s: stateless(
        s, [s.text], s.text, repetition_penalty=1.2
    ),
    "Stateless, 10,000 biases": lambda s: stateless(s, [s.ids, s.ids], logit_bias=s.biases),
    "1,024 greedy rows of 2,048, ids in a list": lambda s: batch(
        many_rows(s.batch), list, temperature=0
    ),
    "1,024 f16 rows of 32,000, top-p": lambda s: batch(
        many_rows(s.batch, 32_000, np.float16), np.array, top_p=0.9
    ),
    "Four drafts, `match`": lambda s: rounds(s, rule="match"),
    "Four drafts, `token`": lambda s: rounds(s, rule="token", acceptance_threshold=0.01),
    "Four drafts, `block`, the drafter's own settings": lambda s: rounds(
        s,
        rule="block",
        top_p=0.9,
        draft_temperature=0.9,
        draft_min_p=0.01,
        draft_top_k=50,
        draft_top_p=0.95,
        draft_unconstrained=True,
    ),
    "248 drafts over 2,048, sparse q, penalised": long_round,
    "A draw over 2,048 under a trie of 1M": under_trie,
    "248 beams over 2,048": lambda s: search(
        s, False, stop_tokens=[0], length_penalty=0.8, early_stopping="never"
    ),
    "248 beams under a trie of 1M": lambda s: search(s, True),
    "248 beams, softmax over the trie's tokens": lambda s: search(s, True, beam_softmax="allowed"),
    "248 beams, by widths, a margin and a prefix cap": lambda s: search(
        s, False, beam_widths=[s.width], beam_margin=50.0, beam_prefix_cap=2, beam_prefix_length=2
    ),
    "A sample of 248 beams": lambda s: search(s, False, beam_sampling=True),
    "248 beams, no repeated 3-gram, 1M tokens": lambda s: search(
        s, False, s.text % CODES, no_repeat_ngram=3
    ),
    "A shard's digest and merge, top-p": lambda s: sharded(s, top_p=0.9),
    "A shard's digest and merge, top-k 10,000": lambda s: sharded(s, top_k=s.entries),
    "Add, 1M tokens penalised": lambda s: changing([], [long_sequence(s)], [Drop(0)], [s.text]),
    "Add, excluding 10,000 items": excluding,
    "Fork, 1M tokens penalised": lambda s: changing(
        [long_sequence(s)], [Fork(1, 0, 1)], [Drop(1)], [s.text]
    ),
    "Append and truncate 8 tokens of 1M": lambda s: rewinding(s, s.ids[:8]),
    "Append and truncate 10,000 tokens of 1M": lambda s: rewinding(s, s.ids),
    "Update 10,000 biases, 1M tokens": updating,
}
