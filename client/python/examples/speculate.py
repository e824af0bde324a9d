"""gpt2 writes, with distilgpt2 drafting for it.

python client/python/examples/speculate.py
"""

from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import tombola

TARGET, DRAFTER = "openai-community/gpt2", "distilbert/distilgpt2"


def with_cache(model: Any) -> tombola.Model:
    cache = DynamicCache()

    @torch.no_grad()
    def forward(call: tombola.Forward) -> Any:
        if call.rolled_back:
            cache.crop(-call.rolled_back)
        new_tokens = torch.from_numpy(call.tokens[None, call.cached :])
        return model(new_tokens, past_key_values=cache, logits_to_keep=call.rows).logits[0]

    return tombola.Model(forward, model.config.vocab_size)


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(TARGET)
    target, drafter = map(AutoModelForCausalLM.from_pretrained, (TARGET, DRAFTER))
    prompt = tokenizer.encode("The train rolled slowly through the green hills.")
    with tombola.Sampler() as sampler:
        # `match` gives the text of plain decoding. `block` keeps its distribution.
        for rule in ("match", "block"):
            settings = tombola.Settings(
                rule=rule, temperature=0.8, top_p=0.9, seed=7, max_tokens=32
            )
            sequence = tombola.Add(1, settings, prompt)
            found = sampler.speculate(sequence, with_cache(target), with_cache(drafter))
            print(f"{rule}: {tokenizer.decode(found.tokens)!r}")
            print(f"  {len(found.tokens)} tokens from {found.rounds} calls of the target")


if __name__ == "__main__":
    main()
