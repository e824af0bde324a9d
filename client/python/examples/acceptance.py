"""How many of distilgpt2's drafts gpt2 accepts under each rule, as a Markdown table.

python client/python/examples/acceptance.py [SETTING=NUMBER ...]
"""

import json
import sys

import numpy as np
from speculate import DRAFTER, TARGET, with_cache
from transformers import AutoModelForCausalLM, AutoTokenizer

import tombola

PROMPTS = (
    "The train rolled slowly through the green hills.",
    "Scientists announced on Tuesday that",
    "To make a good loaf of bread, first",
    "The history of the printing press begins",
    '"Where have you been?" she asked.',
    "The city council voted last night to",
    "In mathematics, a prime number is",
    "I bought this laptop a year ago, and",
)
SEEDS = 4  # for each prompt
TOKENS = 64
DRAFTS = 4


def table_row(rule: str, runs: list[tombola.Speculation]) -> list[str]:
    tokens = np.array([len(run.tokens) for run in runs])
    rounds = np.array([run.rounds for run in runs])
    per_call = tokens.sum() / rounds.sum()
    # The standard error of a ratio, with each text as one sample.
    error = np.std(tokens - per_call * rounds, ddof=1) / rounds.mean() / np.sqrt(len(runs))
    drafted = np.sum([run.drafted_at for run in runs], axis=0)
    accepted = np.sum([run.accepted_at for run in runs], axis=0)
    return [
        f"`{rule}`",
        f"{rounds.sum():,}",
        f"{accepted.sum() / drafted.sum():.2f}",
        ", ".join(f"{rate:.2f}" for rate in accepted[:DRAFTS] / drafted[:DRAFTS]),
        f"{per_call:.2f} ± {error:.2f}",
    ]


def main() -> None:
    pairs = (text.partition("=") for text in sys.argv[1:])
    given = {name: json.loads(value) for name, _, value in pairs}
    tokenizer = AutoTokenizer.from_pretrained(TARGET)
    target, drafter = map(AutoModelForCausalLM.from_pretrained, (TARGET, DRAFTER))
    print("| Rule | Rounds | Drafts accepted | By offset | Tokens a target call |")
    print("|---|--:|--:|--:|--:|")
    with tombola.Sampler() as sampler:
        for rule in ("match", "token", "block"):
            runs = []
            for seed, prompt in enumerate(PROMPTS * SEEDS):
                settings = tombola.Settings(rule=rule, seed=seed, max_tokens=TOKENS, **given)
                sequence = tombola.Add(1, settings, tokenizer.encode(prompt))
                models = with_cache(target), with_cache(drafter)
                runs.append(sampler.speculate(sequence, *models, max_drafts=DRAFTS))
            print("|", " | ".join(table_row(rule, runs)), "|", flush=True)


if __name__ == "__main__":
    main()
