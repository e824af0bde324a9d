"""A worker shaped like vLLM's, against tombolad: continuous batching, preemption and n > 1.

It runs the same requests under two schedules, and each request's text is the same under both.

    tombola serve --listen 127.0.0.1:7466 &
    python client/python/examples/worker.py 127.0.0.1:7466
"""

import itertools
import sys
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import tombola

MODEL = "distilbert/distilgpt2"
REQUESTS = [
    ("Once upon a time", 2, tombola.Settings(top_p=0.9, seed=1, max_tokens=12)),
    (
        "The recipe calls for",
        1,
        tombola.Settings(top_k=40, frequency_penalty=1, seed=2, max_tokens=9),
    ),
    (
        "My favourite city is",
        3,
        tombola.Settings(min_p=0.05, stop_tokens=[13], seed=3, max_tokens=8),
    ),
]


@dataclass
class Completion:
    id: int
    prompt: list[int]
    settings: tombola.Settings
    sample_index: int  # The n completions of a request share a seed, and differ in this.
    output: list[int] = field(default_factory=list)
    cache: Any = None


@torch.no_grad()
def next_logits(model: Any, completion: Completion) -> Any:
    """Tombola's promise starts from the logits, and torch's depend on the shape of the batch. So
    this runs each completion alone, and after a preemption in the same pieces as before."""
    pieces = [completion.output[-1:]]
    if completion.cache is None:
        completion.cache = DynamicCache()
        pieces = [completion.prompt, *([token] for token in completion.output)]
    for piece in pieces:
        hidden = model.transformer(torch.tensor([piece]), past_key_values=completion.cache)[0]
    return model.lm_head(hidden[0, -1])


def serve(
    model: Any,
    sampler: tombola.Sampler,
    completions: list[Completion],
    seats: int,
    preempt_every: int,
) -> int:
    """Runs the completions to their ends, and returns how many preemptions that took."""
    waiting, preemptions = deque(completions), 0
    running: list[Completion] = []
    changes: list[tombola.Change] = []
    for step in itertools.count(1):
        if step % preempt_every == 0 and waiting and running:
            victim = running.pop()
            victim.cache = None
            waiting.append(victim)
            changes.append(tombola.Drop(victim.id))
            preemptions += 1
        while waiting and len(running) < seats:
            new = waiting.popleft()
            running.append(new)
            changes.append(
                tombola.Add(
                    new.id, new.settings, new.prompt, new.output, sample_index=new.sample_index
                )
            )
        if not running:
            break
        logits = torch.stack([next_logits(model, each) for each in running])
        results = sampler.step(
            logits,
            [each.id for each in running],
            changes=changes,
            positions=[len(each.output) for each in running],
        )
        for each, token in zip(running, results.tokens.tolist(), strict=True):
            each.output.append(token)
        changes = [tombola.Drop(each.id) for each in itertools.compress(running, results.finishes)]
        running = list(itertools.compress(running, results.finishes == tombola.Finish.RUNNING))
    sampler.apply(*changes)
    return preemptions


def main(address: str) -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL)
    with tombola.Sampler(address) as sampler:
        for seats, preempt_every in ((8, 100), (2, 5)):
            ids = itertools.count()
            completions = [
                Completion(next(ids), tokenizer.encode(prompt), settings, index)
                for prompt, n, settings in REQUESTS
                for index in range(n)
            ]
            preemptions = serve(model, sampler, completions, seats, preempt_every)
            print(f"{seats} at a time, with {preemptions} preemptions:")
            for each in completions:
                print(f"  {tokenizer.decode(each.prompt + each.output)!r}")


if __name__ == "__main__":
    main(*sys.argv[1:])
