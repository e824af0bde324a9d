"""gpt2 writes JSON that fits a schema, with distilgpt2 drafting for it under the same grammar.

python client/python/examples/grammar.py
"""

from typing import Any

import llguidance.hf
import llguidance.numpy
import numpy as np
from numpy.typing import NDArray
from speculate import DRAFTER, TARGET, with_cache
from transformers import AutoModelForCausalLM, AutoTokenizer

import tombola

PROMPT = 'A city, as JSON:\n{"city": "Paris", "country": "France", "coastal": false}\nAnother:\n'
NAME = {"type": "string", "pattern": "^[A-Z][a-z]{2,12}$"}
SCHEMA = {
    "type": "object",
    "properties": {"city": NAME, "country": NAME, "coastal": {"type": "boolean"}},
    "required": ["city", "country", "coastal"],
    "additionalProperties": False,
    "x-guidance": {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "},
}


class Grammar:
    """A `tombola.Constraint` over llguidance, which reports its errors through the matcher."""

    def __init__(self, vocabulary: Any, schema: dict[str, Any]) -> None:
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema)
        self.matcher = llguidance.LLMatcher(vocabulary, grammar)

    def check(self) -> None:
        if self.matcher.is_error():
            raise ValueError(self.matcher.get_error())

    def fill_mask(self, mask: NDArray[np.int32]) -> None:
        llguidance.numpy.fill_next_token_bitmask(self.matcher, mask[None])
        self.check()

    def advance(self, token: int) -> None:
        self.matcher.consume_token(token)
        self.check()

    def roll_back(self, count: int) -> None:
        self.matcher.rollback(count)
        self.check()


def without_drafts(
    sampler: tombola.Sampler, sequence: tombola.Add, model: tombola.Model, grammar: Grammar
) -> list[int]:
    """Plain decoding: a mask, a call of the model and a step for each token."""
    tokens = list(np.asarray(sequence.prompt))
    mask = np.zeros((model.vocab_size + 31) // 32, np.int32)
    sampler.apply(sequence)
    output: list[int] = []
    while True:
        cached = len(tokens) + len(output) - 1 if output else 0
        logits = model.forward(tombola.Forward(np.array(tokens + output), cached, 0, 1))
        grammar.fill_mask(mask)
        results = sampler.step(logits, sequence.sequence, masks=mask)
        output.append(int(results.tokens[0]))
        if results.finishes[0]:
            sampler.apply(tombola.Drop(sequence.sequence))
            return output
        grammar.advance(output[-1])


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(TARGET)
    target, drafter = map(AutoModelForCausalLM.from_pretrained, (TARGET, DRAFTER))
    vocabulary = llguidance.hf.from_tokenizer(tokenizer)
    settings = tombola.Settings(seed=7, stop_tokens=[tokenizer.eos_token_id], max_tokens=64)
    prompt = tokenizer.encode(PROMPT)

    def show(label: str, tokens: list[int], calls: int) -> None:
        text = tokenizer.decode(tokens, skip_special_tokens=True)
        print(f"{label}, {calls} calls of the target: {text}")

    with tombola.Sampler() as sampler:
        sequence = tombola.Add(1, settings, prompt)
        plain = without_drafts(sampler, sequence, with_cache(target), Grammar(vocabulary, SCHEMA))
        show("no drafts", plain, len(plain))
        # `match` gives that same text. The other two rules keep its distribution.
        for rule in ("match", "token", "block"):
            found = sampler.speculate(
                tombola.Add(1, settings.replace(rule=rule), prompt),
                with_cache(target),
                with_cache(drafter),
                constraint=Grammar(vocabulary, SCHEMA),
            )
            show(rule, found.tokens, found.rounds)


if __name__ == "__main__":
    main()
