"""Records what transformers' beam search finds on gpt2, and the logits that it needed.

Rewrites tests/data/transformers_beams.json. Needs torch and transformers.
"""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers

MODEL = "openai-community/gpt2"
PROMPT = "My favourite city is"
NAMES = """London|London, Ontario|London, England, in the United Kingdom|Paris|Paris, Texas
Paris, France, on the Seine|New York|New York City|New York, the city that never sleeps|New Delhi
San Francisco|San Francisco, California, in the USA|San Diego|Los Angeles|Berlin|Tokyo|Rome|Chicago
Boston|Toronto|Melbourne|Sydney|the United States|the city of London|the one where I was born
mine"""
STEPS = 10
MOST_WIDTH = 4
# A search with two stop tokens sees three widths of continuations.
BEST_TOKENS = 3 * MOST_WIDTH
STOP, COMMA = 13, 11
Case = dict[str, Any]


class Recorder:
    """A logits processor that notes each beam that it is shown."""

    def __init__(self, prompt: list[int]) -> None:
        self.prompt = prompt
        self.outputs: set[tuple[int, ...]] = set()

    def __call__(self, ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self.outputs.update(tuple(beam[len(self.prompt) :]) for beam in ids.tolist())
        return scores


def children(items: list[list[int]], output: list[int]) -> list[int]:
    depth = len(output)
    return sorted({item[depth] for item in items if item[:depth] == output and item[depth:]})


def cases() -> Iterator[Case]:
    for trie, width, penalty, early in itertools.product(
        (True, False), (2, MOST_WIDTH), (0.0, 1.0, 1.5, 2.0), ("false", "true", "never")
    ):
        stops = [STOP] if trie or width == 2 else [STOP, COMMA]
        settings = {"beam_width": width, "length_penalty": penalty, "early_stopping": early}
        yield {"trie": trie, "settings": settings | {"stop_tokens": stops, "max_tokens": STEPS}}
    plain = {"beam_width": 3, "stop_tokens": [STOP], "max_tokens": STEPS}
    for extra in (
        {"length_penalty": -0.5},
        {"min_tokens": 3},
        {"no_repeat_ngram": 1},
        {"repetition_penalty": 1.8},
        {"repetition_penalty": 0.4},
        {"repetition_penalty": 1.3, "logit_bias": {STOP: 12.0, 262: -2.0}},
        {"logit_bias": {STOP: 1.5, 262: -2.0}},
    ):
        yield from ({"trie": trie, "settings": plain | extra} for trie in (True, False))


def generate(model: Any, recorder: Recorder, items: list[list[int]], case: Case) -> list[Any]:
    settings, start = case["settings"], len(recorder.prompt)

    def allowed(_batch: int, ids: torch.Tensor) -> list[int]:
        # transformers fills the places of missing beams with dead ones, which need a token too.
        return children(items, ids[start:].tolist()) or [0]

    biases = [[[token], bias] for token, bias in settings.get("logit_bias", {}).items()]
    found = model.generate(
        torch.tensor([recorder.prompt]),
        attention_mask=torch.ones(1, start, dtype=torch.long),
        do_sample=False,
        num_beams=settings["beam_width"],
        num_return_sequences=settings["beam_width"],
        length_penalty=settings.get("length_penalty", 1.0),
        early_stopping={"true": True, "never": "never"}.get(settings.get("early_stopping"), False),
        eos_token_id=settings["stop_tokens"],
        pad_token_id=model.config.eos_token_id,
        max_new_tokens=STEPS,
        min_new_tokens=settings.get("min_tokens"),
        no_repeat_ngram_size=settings.get("no_repeat_ngram"),
        repetition_penalty=settings.get("repetition_penalty"),
        sequence_bias=biases or None,
        prefix_allowed_tokens_fn=allowed if case["trie"] else None,
        logits_processor=[recorder],
        output_scores=True,
        return_dict_in_generate=True,
    )
    return [
        [[token for token in ids[start:] if token != model.config.eos_token_id], round(score, 5)]
        for ids, score in zip(
            found.sequences.tolist(), found.sequences_scores.tolist(), strict=True
        )
    ]


def row_after(model: Any, prompt: list[int], output: list[int], also: list[int]) -> list[Any]:
    """The log-normaliser, and the ids and logits of the tokens that a search could take."""
    logits = model(torch.tensor([prompt + output])).logits[0, -1]
    ids = sorted({*logits.topk(BEST_TOKENS).indices.tolist(), *also, *prompt, *output, STOP})
    gaps = (logits - logits.max()).double()
    return [round(gaps.logsumexp(0).item(), 5), ids, [round(gap, 5) for gap in gaps[ids].tolist()]]


def as_text(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{token}:{bias}" for token, bias in value.items())
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def main() -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).eval().requires_grad_(False)
    recorder = Recorder(tokenizer.encode(PROMPT))
    items = [[*tokenizer.encode(f" {name}"), STOP] for name in NAMES.replace("\n", "|").split("|")]
    answers = []
    for case in cases():
        results = generate(model, recorder, items, case)
        settings = {name: as_text(value) for name, value in case["settings"].items()}
        # A dead beam that comes back has a score of about -1e9, and is no result.
        live = [result for result in results if result[1] > -1e6]
        answers.append(case | {"settings": settings, "results": live})
    rows = {
        ",".join(map(str, output)): row_after(
            model, recorder.prompt, output, children(items, output)
        )
        for output in map(list, sorted(recorder.outputs))
    }
    data = {
        "vocab_size": model.config.vocab_size,
        "prompt": recorder.prompt,
        "items": items,
        "answers": answers,
        "rows": rows,
    }
    path = Path(__file__).resolve().parents[2] / "tests/data/transformers_beams.json"
    path.write_text(json.dumps(data, separators=(",", ":")) + "\n")
    print(f"{len(answers)} answers over {len(rows)} rows, transformers {transformers.__version__}")


if __name__ == "__main__":
    main()
