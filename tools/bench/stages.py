"""Each stage of the chain, alone and in llama.cpp's default chain, beside llama.cpp's own.

Then what trainers ask for beside a token, and the row that scores a continuation.
"""

import timeit
from functools import partial

import numpy as np

import inputs
import tombola
from history import words
from tables import against, line, table
from timing import Case, time_case

STAGES: dict[str, dict[str, float]] = {
    "top-n-sigma 1": {"top_n_sigma": 1},
    "typical-p 0.9": {"typical_p": 0.9},
    "epsilon 0.0003": {"epsilon_cutoff": 3e-4},
    "eta 0.0006": {"eta_cutoff": 6e-4},
    "XTC, always": {"xtc_probability": 1},
    "dynamic temperature": {"dynatemp_range": 0.5},
    "top-p 0.5, min-keep 5": {"top_p": 0.5, "min_keep": 5},
}
DEFAULT_CHAIN = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}
MOST_FLOORS = 10


#: The settings without a report, those that ask for it, and the most floors that it may add.
REPORTS: list[tuple[str, dict[str, float], dict[str, float], int]] = [
    ("entropy, beside logprobs", {"logprobs": 0}, {"entropy": 1}, 3),
    ("kept_tokens 128, under top-p 0.9", {"top_p": 0.9}, {"kept_tokens": 128}, 8),
]
CONTINUATIONS = {
    "none": tombola.Settings(),
    "a frequency penalty": tombola.Settings(frequency_penalty=0.5),
    "DRY, and no repeated 3-gram": tombola.Settings(dry_multiplier=0.8, no_repeat_ngram=3),
}


def cells(case: Case, least_speed_up: int) -> list[str]:
    ours = time_case(case, order="llama_cpp")
    floors = against(ours.floors, ours.floors <= MOST_FLOORS, 1)
    if {"epsilon_cutoff", "eta_cutoff"} & set(case.settings):  # llama.cpp has neither.
        return [f"{ours.us:.1f}", floors, ""]
    speed_up = time_case(case, "time_llama", runs=1).us / ours.us
    return [f"{ours.us:.1f}", floors, against(speed_up, speed_up >= least_speed_up, 0)]


def chain_stages() -> None:
    rows, flat = inputs.model_like(inputs.VOCAB), inputs.flat(inputs.VOCAB)
    ratios = ["x floor", "x llama.cpp"]
    table(
        "The stages: f32, vocabulary 128,256, in cache (us)",
        ["Stage", "Alone", *ratios, "In the default chain", *ratios, "Alone, flat rows"],
    )
    for name, settings in STAGES.items():
        line(
            name,
            *cells(Case(rows, settings), 20),
            *cells(Case(rows, DEFAULT_CHAIN | settings), 20 if "top_n_sigma" in settings else 10),
            f"{time_case(Case(flat, settings), runs=1).us:.1f}",
        )


def reports() -> None:
    rows = inputs.model_like(inputs.VOCAB)
    table("Reports for training (x floor)", ["Report", "Without", "With", "Added", "Target"])
    for name, base, added, target in REPORTS:
        without, with_it = (time_case(Case(rows, each)).floors for each in (base, base | added))
        cost = against(with_it - without, with_it - without <= target, 1)
        line(name, f"{without:.1f}", f"{with_it:.1f}", cost, target)


def continuations() -> None:
    lengths, vocab = (1000, 8000), 8192
    logits = np.resize(inputs.model_like(vocab), (max(lengths), vocab))
    text = words(max(lengths)) % vocab
    table(
        "Scoring a continuation: f32, vocabulary 8,192, from memory (us a token)",
        ["Settings", *(f"{length:,} tokens" for length in lengths)],
    )
    with tombola.Sampler(threads=1) as sampler:
        for name, settings in CONTINUATIONS.items():
            state = tombola.State(settings.replace(logprobs_mode="tempered"))
            score = partial(sampler.step, states=state, kinds=[tombola.Kind.SCORE_CONTINUATION])
            runs = {n: partial(score, logits[:n], score_tokens=[text[:n]]) for n in lengths}
            each = (min(timeit.repeat(run, number=1)) / n for n, run in runs.items())
            line(name, *(f"{1e6 * seconds:.1f}" for seconds in each))


def stages() -> None:
    chain_stages()
    reports()
    continuations()
