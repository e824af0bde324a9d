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

DRAFTS = 4


def with_a_drafter(rows: inputs.Rows) -> inputs.Rows:
    """Rounds of five target rows, and four noisy copies of which `token` accepts about 7 in 10."""
    target = rows[: len(rows) // (DRAFTS + 1) * (DRAFTS + 1)].reshape(-1, DRAFTS + 1, rows.shape[1])
    draft = np.random.default_rng(7).normal(target[:, :DRAFTS], 0.9).astype(np.float32)
    return np.concatenate([target, draft], axis=1)


def time_transformers(rounds: inputs.Rows, settings: Mapping[str, float]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "rounds.npy"), rounds)
        return float(run_with_torch("transformers_rounds.py", path, json.dumps(settings)))


def speculation() -> None:
    model_like = with_a_drafter(inputs.model_like(inputs.VOCAB))
    cases: dict[str, tuple[inputs.Rows, dict[str, float]]] = {
        "temperature 1": (model_like, {}),
        "temperature 1, flat rows": (with_a_drafter(inputs.flat(inputs.VOCAB)), {}),
        "top-p 0.9": (model_like, {"top_p": 0.9}),
        "top-k 50, top-p 0.9, temperature 0.8": (
            model_like,
            {"top_k": 50, "top_p": 0.9, "temperature": 0.8},
        ),
    }
    table(
        "Verifying four drafts: f32, vocabulary 128,256, one core (us a round)",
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
        for rule in ("match", "token", "block"):
            ours = time_case(
                Case(rounds.reshape(-1, inputs.VOCAB), settings), "time_rounds", rule=rule
            )
            matches, gain = rule == "match", peer_us / ours.us
            line(
                name,
                f"`{rule}`",
                f"{ours.tokens:.2f}",
                f"{ours.us:.1f}",
                against(ours.floors, not matches or ours.floors <= 1.1),
                f"{peer_us:,.0f}",
                against(gain, matches or gain >= 12, 1),
            )
