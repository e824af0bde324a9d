"""Records what transformers' warpers and SGLang's truncation keep of gpt2's rows.

Rewrites tests/data/stages.jsonl. Needs torch, transformers, numpy, and a wheel of SGLang, which is
read and not installed, since SGLang itself needs a GPU.
"""

import argparse
import ast
import json
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from transformers_answers import ROWS_PER_CASE, TIE_BREAK, summarize

DATA = Path(__file__).resolve().parents[2] / "tests" / "data"
#: Settings as Tombola names them.
Case = dict[str, float]
#: Gives the logprobs that an engine would draw from.
Engine = Callable[[torch.Tensor, Case], torch.Tensor]

#: A case is left out if moving one of these by this share of itself changes the kept set.
THRESHOLDS, MARGIN = ("top_p", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff"), 2e-6

TRANSFORMERS_CASES: list[Case] = [
    *({"typical_p": share} for share in (0.05, 0.2, 0.6, 0.9, 0.99)),
    *({"epsilon_cutoff": cutoff} for cutoff in (1e-6, 3e-4, 0.02, 0.9)),
    *({"eta_cutoff": cutoff} for cutoff in (1e-6, 6e-4, 0.02, 0.9)),
    {"temperature": 0.6, "typical_p": 0.5},
    {"temperature": 1.6, "typical_p": 0.8},
    {"temperature": 1.5, "epsilon_cutoff": 3e-4},
    {"temperature": 1.5, "eta_cutoff": 2e-3},
    {"top_k": 40, "typical_p": 0.7},
    {"top_p": 0.9, "eta_cutoff": 0.01},
    {"typical_p": 0.4, "epsilon_cutoff": 0.01},
    {"top_p": 0.05, "min_keep": 7},
    {"min_p": 0.8, "min_keep": 5},
    {"typical_p": 0.01, "min_keep": 25},
    {"top_k": 12, "top_p": 0.3, "min_p": 0.5, "typical_p": 0.2, "min_keep": 4},
    {"temperature": 1.3, "top_k": 2000, "top_p": 0.95, "min_p": 0.002, "typical_p": 0.9}
    | {"epsilon_cutoff": 1e-3, "eta_cutoff": 0.02},
]
SGLANG_CASES: list[Case] = [
    {"top_p": 0.9},
    {"top_k": 20, "top_p": 0.5},
    {"top_k": 50, "top_p": 0.9},
    {"top_k": 1000, "top_p": 0.95},
    {"top_p": 0.7, "min_p": 0.02},
    {"temperature": 0.6, "top_k": 20, "top_p": 0.95},
    {"temperature": 1.4, "top_k": 200, "top_p": 0.6, "min_p": 0.01},
    {"temperature": 0.8, "top_k": 10, "top_p": 0.8, "min_p": 0.1},
]


def ranked_by_id(scores: torch.Tensor) -> torch.Tensor:
    """Orders equal logits as Tombola does, where a sort would order them anyhow."""
    return scores - TIE_BREAK * torch.arange(scores.shape[-1], dtype=torch.float64)


def by_transformers(scores: torch.Tensor, case: Case) -> torch.Tensor:
    """Runs the warpers that generate() itself would, in its own order."""
    settings = {"top_k": 0} | {name: value for name, value in case.items() if name != "min_keep"}
    config = transformers.GenerationConfig(do_sample=True, **settings)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=0, n_embd=2, n_head=1))
    by_rank = transformers.TopPLogitsWarper, transformers.MinPLogitsWarper
    for warper in model._get_logits_processor(config):
        if isinstance(warper, (*by_rank, transformers.TypicalLogitsWarper)):
            warper.min_tokens_to_keep = case.get("min_keep", 1)
        if isinstance(warper, (*by_rank, transformers.TopKLogitsWarper)):
            scores = scores.masked_fill(warper(None, ranked_by_id(scores)).isinf(), -np.inf)
        elif isinstance(warper, transformers.TypicalLogitsWarper) and "min_keep" in case:
            # Its sort leaves to chance which equals of the last token min_tokens_to_keep saves.
            scores = scores.masked_fill(~torch.isin(scores, warper(None, scores)), -np.inf)
        else:
            scores = warper(None, scores)
    return scores[0].log_softmax(-1)


def sglang_filter(wheel: Path) -> Callable[..., None]:
    """The function with which SGLang's torch back end truncates sorted probabilities."""
    name = "top_k_top_p_min_p_filter_sorted_probs_torch"
    module = ast.parse(zipfile.Path(wheel, "sglang/srt/layers/sampler.py").read_text("utf-8"))
    module.body = [node for node in module.body if getattr(node, "name", "") == name]
    scope: dict[str, Any] = {"torch": torch}
    exec(compile(module, wheel, "exec"), scope)
    found: Callable[..., None] = scope[name]
    return found


def by_sglang(truncate: Callable[..., None], scores: torch.Tensor, case: Case) -> torch.Tensor:
    tempered = ranked_by_id(scores) / case.get("temperature", 1)
    weights, tokens = tempered.softmax(-1).sort(descending=True)
    defaults = {"top_k": scores.shape[-1], "top_p": 1, "min_p": 0}
    limits = (torch.tensor([(defaults | case)[name]], dtype=torch.float64) for name in defaults)
    truncate(weights, *limits, "min_p" in case)
    return torch.zeros_like(weights).scatter(1, tokens, weights / weights.sum())[0].log()


def is_on_a_boundary(engine: Engine, scores: torch.Tensor, case: Case) -> bool:
    def kept(name: str, factor: float) -> torch.Tensor:
        return engine(scores, case | {name: case[name] * factor}).isfinite()

    names = (name for name in THRESHOLDS if name in case)
    return any(not kept(name, 1 - MARGIN).equal(kept(name, 1 + MARGIN)) for name in names)


def answers(order: str, engine: Engine, cases: list[Case]) -> Iterator[dict[str, object]]:
    rows = torch.from_numpy(np.load(DATA / "gpt2.npy")).double()
    stride = len(rows) // ROWS_PER_CASE
    for number, scores in enumerate(rows.split(1)):
        for case in cases[number % stride :: stride]:
            if is_on_a_boundary(engine, scores, case):
                print(f"left out, within rounding of a threshold: row {number}, {order}, {case}")
                continue
            settings = {name: str(value) for name, value in case.items()} | {"order": order}
            summary = summarize(engine(scores, case).numpy(), set())
            yield {"row": number, "settings": settings} | summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, help="from `pip download --no-deps sglang`")
    wheel = parser.parse_args().wheel
    found = [
        *answers("transformers", by_transformers, TRANSFORMERS_CASES),
        *answers("sglang", partial(by_sglang, sglang_filter(wheel)), SGLANG_CASES),
    ]
    lines = (json.dumps(answer, separators=(",", ":")) + "\n" for answer in found)
    (DATA / "stages.jsonl").write_text("".join(lines))
    print(f"{len(found)} answers from transformers {transformers.__version__} and {wheel.name}")


if __name__ == "__main__":
    main()
