"""gpt2 answers from a catalog: a beam search in which a trie allows only the catalog's entries.

python client/python/examples/retrieve.py
"""

from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import tombola

MODEL = "openai-community/gpt2"
QUESTION = "The Statue of Liberty stands in the harbor of"
CITIES = [
    "New York",
    "New Orleans",
    "New Delhi",
    "San Francisco",
    "San Diego",
    "Rio de Janeiro",
    "Paris",
    "Tokyo",
]


@torch.no_grad()
def search(model: Any, prompt: list[int], trie: tombola.Trie, width: int) -> list[tombola.Ending]:
    cache, inputs = DynamicCache(), torch.tensor([prompt])
    with tombola.Sampler() as sampler:
        sampler.put_trie("catalog", trie)
        settings = tombola.Settings(beam_width=width, length_penalty=0)
        sampler.apply(tombola.Add(1, settings, prompt, trie="catalog"))
        while True:
            logits = model(inputs, past_key_values=cache, logits_to_keep=1).logits
            step = sampler.step(logits, 1)
            if step.finishes[0]:
                return step.endings[0]
            live = step.token_counts[0]
            cache.reorder_cache(torch.from_numpy(step.origins[0, :live]))
            inputs = torch.from_numpy(step.tokens[0, :live, None])


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL)
    trie = tombola.Trie.build([tokenizer.encode(f" {city}.") for city in CITIES], ids=CITIES)
    print(QUESTION)
    for ending in search(model, tokenizer.encode(QUESTION), trie, width=4):
        print(f"{ending.score:8.2f}  {ending.items[0]}")


if __name__ == "__main__":
    main()
