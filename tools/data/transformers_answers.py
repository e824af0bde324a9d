"""What transformers' own processors and warpers keep of each row, and with what probabilities."""

import json
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

# Tombola's mass is good to about 1e-7, so its nucleus is certain if it is the same this far off.
TOP_P_MARGIN = 1e-6
# transformers keeps all that tie with the k-th logit, and Tombola the lower ids. Subtracting this
# times the id orders ties that way and nothing else: gpt2's logits are at least 4e-6 apart in f32.
TIE_BREAK = 2.0**-40
ROWS_PER_CASE = 4


@dataclass(frozen=True)
class Settings:
    """Named as in Tombola."""

    logit_bias: dict[int, float] = field(default_factory=dict)
    repetition_penalty: float = 1.0
    bad_words: list[list[int]] = field(default_factory=list)
    no_repeat_ngram: int = 0
    temperature: float = 1.0
    min_p: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    order: str = "vllm"
    sequence_bias: dict[tuple[int, ...], float] = field(default_factory=dict)

    def as_text(self) -> dict[str, str]:
        text = {name: str(value) for name, value in vars(self).items()}
        text["logit_bias"] = ",".join(f"{token}:{bias}" for token, bias in self.logit_bias.items())
        text["bad_words"] = ";".join(",".join(map(str, word)) for word in self.bad_words)
        text["sequence_bias"] = ";".join(
            f"{','.join(map(str, tokens))}:{bias}" for tokens, bias in self.sequence_bias.items()
        )
        return {name: text[name] for name in text if getattr(self, name) != getattr(PLAIN, name)}


PLAIN = Settings()


def cases(ranked: list[int], history: list[int]) -> list[Settings]:
    """Settings that bite on a row whose tokens are `ranked`, after this history."""
    last = history[-1]
    phrases = {
        (last, ranked[0]): -2.25,
        (*history[-3:], ranked[0]): 0.7,
        (ranked[0],): 0.1,
        (*history, ranked[40]): 6.0,
        (history[-2] + 1, last, ranked[1]): 9.0,
        (0, *history, ranked[3]): 9.0,
        (last, ranked[2]): -np.inf,
    }
    bias = {ranked[0]: -3.5, ranked[3]: 1.25, ranked[5000]: 12.0, last: 2.0}
    bad_words = [[ranked[1]], [last, ranked[0]], [last + 1, ranked[2]]]
    penalty = float(np.float32(1.3))  # as torch rounds it
    return [
        PLAIN,
        *(Settings(temperature=temperature) for temperature in (0.25, 0.8, 2.0)),
        *(Settings(min_p=min_p) for min_p in (0.001, 0.05, 0.5)),
        *(Settings(top_k=top_k) for top_k in (1, 50, 1000, 30000)),
        *(Settings(top_p=top_p) for top_p in (0.1, 0.5, 0.9, 0.99)),
        Settings(temperature=0.8, top_p=0.9),
        Settings(temperature=1.5, top_p=0.8),
        Settings(temperature=1.5, min_p=0.1),
        Settings(temperature=0.8, top_k=50, top_p=0.9),
        Settings(min_p=0.02, top_p=0.7),
        Settings(temperature=1.2, min_p=0.01, top_k=40, top_p=0.95),
        Settings(logit_bias=bias),
        Settings(logit_bias=bias, top_k=10),
        Settings(repetition_penalty=penalty),
        Settings(repetition_penalty=1.015625, top_p=0.9),
        Settings(repetition_penalty=0.96875, top_k=20),
        Settings(bad_words=bad_words),
        Settings(bad_words=bad_words, top_p=0.6),
        *(Settings(no_repeat_ngram=size, top_k=30) for size in (1, 2, 3)),
        Settings(bias, 1.03125, bad_words, 2, temperature=0.7, min_p=0.005, top_k=60, top_p=0.92),
        Settings(bias, penalty, bad_words, 3, temperature=1.3, top_p=0.85),
        *(
            replace(settings, order="transformers")
            for settings in (
                Settings(min_p=0.02, top_p=0.7),
                Settings(min_p=0.2, top_p=0.5),
                Settings(temperature=1.2, min_p=0.01, top_k=40, top_p=0.95),
                Settings(temperature=0.7, min_p=0.05, top_k=500, top_p=0.8),
            )
        ),
        Settings(sequence_bias=phrases),
        Settings(sequence_bias=phrases, repetition_penalty=penalty, top_k=20),
    ]


def warpers_of_generate(settings: Settings) -> transformers.LogitsProcessorList:
    """Those that generate() itself would run, in its own order."""
    shape = transformers.GPT2Config(n_layer=0, n_embd=2, n_head=1)
    config = transformers.GenerationConfig(
        do_sample=True,
        temperature=settings.temperature,
        min_p=settings.min_p,
        top_k=settings.top_k,
        top_p=settings.top_p,
    )
    return transformers.GPT2LMHeadModel(shape)._get_logits_processor(config)


def process(row: NDArray[np.float16], history: list[int], settings: Settings) -> torch.Tensor:
    """Logprobs. The processors run in f32, as in generate(); the warpers in f64, to be exact."""
    ids = torch.tensor([history])
    scores = torch.from_numpy(row.astype(np.float32))[None]
    if settings.logit_bias:
        biases = [[[token], bias] for token, bias in settings.logit_bias.items()]
        scores = transformers.SequenceBiasLogitsProcessor(biases)(ids, scores)
    if settings.sequence_bias:
        scores = transformers.SequenceBiasLogitsProcessor(settings.sequence_bias)(ids, scores)
    scores = transformers.RepetitionPenaltyLogitsProcessor(settings.repetition_penalty)(ids, scores)
    if settings.bad_words:
        scores = transformers.NoBadWordsLogitsProcessor(settings.bad_words)(ids, scores)
    if settings.no_repeat_ngram:
        scores = transformers.NoRepeatNGramLogitsProcessor(settings.no_repeat_ngram)(ids, scores)
    scores = scores.double() - TIE_BREAK * torch.arange(len(row), dtype=torch.float64)
    if settings.order == "transformers":
        return warpers_of_generate(settings)(ids, scores)[0].log_softmax(-1)
    scores = transformers.TemperatureLogitsWarper(settings.temperature)(ids, scores)
    if settings.min_p:
        scores = transformers.MinPLogitsWarper(settings.min_p)(ids, scores)
    if settings.top_k:
        scores = transformers.TopKLogitsWarper(settings.top_k)(ids, scores)
    if settings.top_p < 1:
        scores = transformers.TopPLogitsWarper(settings.top_p)(ids, scores)
    return scores[0].log_softmax(-1)


def is_on_a_boundary(row: NDArray[np.float16], history: list[int], settings: Settings) -> bool:
    if settings.top_p == 1:
        return False
    narrow, wide = (
        process(row, history, replace(settings, top_p=settings.top_p + shift)).isfinite().sum()
        for shift in (-TOP_P_MARGIN, TOP_P_MARGIN)
    )
    return bool(narrow != wide)


def summarize(logprobs: NDArray[np.float64], touched: set[int]) -> dict[str, object]:
    """The kept set as a checksum; logprobs as their mean, and one by one for a spread of ranks."""
    kept = np.flatnonzero(np.isfinite(logprobs))
    ranked = kept[np.argsort(-logprobs[kept])]
    spread = ranked[np.geomspace(1, len(kept), 16).round().astype(int) - 1]
    listed = sorted(set(spread.tolist()) | touched.intersection(kept.tolist()))
    return {
        "kept": len(kept),
        "kept_crc32": zlib.crc32(kept.astype("<i4").tobytes()),
        "mean_logprob": round(float(logprobs[kept].mean()), 7),
        "logprobs": [[token, round(float(logprobs[token]), 7)] for token in listed],
    }


def write_answers(
    rows: NDArray[np.float16], prompt: list[int], output: list[int], path: Path
) -> None:
    answers = []
    for number, row in enumerate(rows):
        ranked = np.argsort(-row, kind="stable").tolist()
        so_far = prompt + output[:number]
        # Earlier text in which the latest tokens led to the best ones, for n-grams to find.
        history = [*so_far[-2:], ranked[0], so_far[-1], ranked[2], *so_far]
        stride = len(rows) // ROWS_PER_CASE
        for settings in cases(ranked, history)[number % stride :: stride]:
            if is_on_a_boundary(row, history, settings):
                print(f"left out, within rounding of top_p: row {number}, {settings.as_text()}")
                continue
            touched = {*settings.logit_bias, *(tokens[-1] for tokens in settings.sequence_bias)}
            touched.update(history if settings.repetition_penalty != 1 else [])
            case = {"row": number, "prompt": history, "settings": settings.as_text()}
            answers.append(case | summarize(process(row, history, settings).numpy(), touched))
    path.write_text("".join(json.dumps(answer, separators=(",", ":")) + "\n" for answer in answers))
    print(f"{len(answers)} answers from transformers {transformers.__version__}")
