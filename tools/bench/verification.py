"""The table of speculative verification, beside transformers' own."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

import inputs
from tables import against, line, table
from timing import Case, time_case
from torch_scripts import run_with_torch

#: The least speed-up over transformers that each rule aims for.
TARGETS = {"match": 80, "token": 80, "block": 50}


def with_a_drafter(rows: inputs.Rows, drafts: int = 4) -> inputs.Rows:
    """Rounds of target rows, and noisy copies of them, of which `token` accepts about 7 in 10."""
    whole = rows[: len(rows) // (drafts + 1) * (drafts + 1)]
    target = whole.reshape(-1, drafts + 1, rows.shape[1])
    draft = np.random.default_rng(7).normal(target[:, :drafts], 0.9).astype(np.float32)
    return np.concatenate([target, draft], axis=1)


def time_transformers(rounds: inputs.Rows, settings: Mapping[str, float]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "rounds.npy"), rounds)
        return float(run_with_torch("transformers_rounds.py", path, json.dumps(settings)))


def speculation() -> None:
    rows = inputs.model_like(inputs.VOCAB)
    model_like = with_a_drafter(rows)
    cases: dict[str, tuple[inputs.Rows, dict[str, float]]] = {
        "temperature 1": (model_like, {}),
        "temperature 1, 8 drafts": (with_a_drafter(rows, 8), {}),
        "temperature 1, 16 drafts": (with_a_drafter(np.concatenate([rows] * 3), 16), {}),
        "temperature 1, flat rows": (with_a_drafter(inputs.flat(inputs.VOCAB)), {}),
        "top-p 0.9": (model_like, {"top_p": 0.9}),
        "top-k 50, top-p 0.9, temperature 0.8": (
            model_like,
            {"top_k": 50, "top_p": 0.9, "temperature": 0.8},
        ),
    }
    table(
        "Verifying drafts, four by default: f32, vocabulary 128,256, one core (us a round)",
        [
            "Settings",
            "Rule",
            "Tokens",
            "Tombola",
            "x their plain draws",
            "transformers",
            "Speed-up",
        ],
    )
    for name, (rounds, settings) in cases.items():
        peer_us = time_transformers(rounds, settings)
        case, drafts = Case(rounds.reshape(-1, inputs.VOCAB), settings), rounds.shape[1] // 2
        for rule, target in TARGETS.items():
            ours = time_case(case, "time_rounds", rule=rule, drafts=drafts)
            matches, gain = rule == "match", peer_us / ours.us
            line(
                name,
                f"`{rule}`",
                f"{ours.tokens:.2f}",
                f"{ours.us:.1f}",
                against(ours.floors, not matches or ours.floors <= 1.1),
                f"{peer_us:,.0f}",
                against(gain, gain >= target, 1),
            )
