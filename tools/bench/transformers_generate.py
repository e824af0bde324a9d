"""Times whole calls of transformers' `generate`, with its own loop and with Tombola's, by turns."""

import time
from collections import defaultdict
from typing import Any

import numpy as np
import torch
import transformers

import tombola
import tombola.transformers
from tables import against, line, table

MODEL = "openai-community/gpt2"
TURNS = 3
BEAMS, ITEMS, LEVELS, CODES = 50, 100_000, 3, 256
SEARCH_TARGET = 4
SAMPLED_TOKENS = 16
END = 50_256
RANDOM = np.random.default_rng(0)


def random_codes(items: int) -> Any:
    """Each level has tokens of its own."""
    return RANDOM.integers(CODES, size=(items, LEVELS)) + CODES * np.arange(1, LEVELS + 1)


def time_calls(model: Any, prompts: Any, stock: Any, ours: Any) -> tuple[Any, list[Any]]:
    """The median seconds of each way, and what each returned."""
    common = {"attention_mask": torch.ones_like(prompts), "pad_token_id": END}
    ways = (stock, {**ours, "custom_generate": tombola.transformers.generate})
    seconds, outputs = np.empty((TURNS, 2)), [None, None]
    for turn, way in np.ndindex(seconds.shape):
        start = time.perf_counter()
        outputs[way] = model.generate(prompts, **common, **ways[way])
        seconds[turn, way] = time.perf_counter() - start
    return np.median(seconds, axis=0), outputs


def searches(model: Any) -> None:
    items = np.column_stack([random_codes(ITEMS), np.full(ITEMS, END)])
    trie, children = tombola.Trie.build(items), defaultdict(set)
    for item in items.tolist():
        for depth, token in enumerate(item):
            children[tuple(item[:depth])].add(token)
    columns = ("Prompt, tokens", "output_scores", "transformers, ms", "With Tombola", "Gain, x")
    table(f"{MODEL}: {BEAMS} beams under {ITEMS:,} items of {LEVELS} codes", columns)
    for length, output_scores in ((15, False), (60, False), (60, True), (120, False)):

        def allowed(_: int, ids: Any, start: int = length) -> list[int]:
            return list(children[tuple(ids[start:].tolist())]) or [END]

        options = {
            "num_beams": BEAMS,
            "num_return_sequences": BEAMS,
            "max_new_tokens": LEVELS + 1,
            "return_dict_in_generate": True,
            "output_scores": output_scores,
        }
        prompts = torch.from_numpy(random_codes(length // LEVELS)).view(1, -1)
        stock_options = {**options, "prefix_allowed_tokens_fn": allowed}
        (stock, ours), outputs = time_calls(
            model, prompts, stock_options, {**options, "trie": trie}
        )
        # Scores that tie within rounding may change places.
        if not torch.equal(*(each.sequences.unique(dim=0) for each in outputs)):
            raise RuntimeError(f"the two searches differ for a prompt of {length} tokens")
        gain = against(stock / ours, stock / ours >= SEARCH_TARGET, 1)
        line(length, output_scores, f"{1e3 * stock:,.0f}", f"{1e3 * ours:,.0f}", gain)


def sampling(model: Any) -> None:
    columns = ("Settings", "Batch", "transformers, tokens/s", "With Tombola", "Gain, x")
    table(f"{MODEL}: sampling {SAMPLED_TOKENS} tokens", columns)
    lengths = {"min_new_tokens": SAMPLED_TOKENS, "max_new_tokens": SAMPLED_TOKENS}
    for name, settings in {"Top-k 50": {}, "Top-p 0.9": {"top_k": 0, "top_p": 0.9}}.items():
        for batch in (1, 16):
            options = {"do_sample": True, **lengths, **settings}
            seconds, _ = time_calls(model, torch.from_numpy(random_codes(batch)), options, options)
            stock, ours = batch * SAMPLED_TOKENS / seconds
            line(name, batch, f"{stock:.0f}", f"{ours:.0f}", f"{ours / stock:.2f}")


def main() -> None:
    print(f"transformers {transformers.__version__}, {torch.get_num_threads()} threads.")
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    searches(model)
    sampling(model)


if __name__ == "__main__":
    main()
