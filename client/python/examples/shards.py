"""Two processes each hold half of gpt2's output layer, and draw without gathering the logits.

python client/python/examples/shards.py
"""

import os
import tempfile
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import tombola

MODEL = "openai-community/gpt2"
RANKS = 2
SETTINGS = tombola.Settings(temperature=0.8, top_p=0.9, logprobs=3, seed=7, max_tokens=16)


def all_gather(part: Any) -> Any:
    part = torch.as_tensor(part)
    gathered = part.new_empty(dist.get_world_size() * part.numel())
    dist.all_gather_into_tensor(gathered, part)
    return gathered


@torch.no_grad()
def decode(rank: int) -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL)
    vocab_size = model.config.vocab_size
    # As in vLLM, the last slice is padded to the others' width.
    width = -(-vocab_size // RANKS)
    head = model.lm_head.weight[rank * width : (rank + 1) * width]
    head = torch.nn.functional.pad(head, (0, 0, 0, width - len(head)))

    tokens = tokenizer.encode("The train rolled slowly through the green hills.")
    cache, agreed = DynamicCache(), 0
    with tombola.Sampler() as sampler:
        sampler.apply(tombola.Add(1, SETTINGS, tokens), tombola.Add(2, SETTINGS, tokens))
        for _ in range(SETTINGS.max_tokens):
            inputs = torch.tensor([tokens[cache.get_seq_length() :]])
            logits = head @ model.transformer(inputs, past_key_values=cache)[0][0, -1]
            sharded = sampler.step_sharded(
                logits,
                1,
                begin=rank * width,
                vocab_size=vocab_size,
                all_gather=all_gather,
            )
            tokens.append(int(sharded.tokens[0]))

            # Only to check: what that spares a worker.
            whole = sampler.step(all_gather(logits), 2, vocab_size=vocab_size)
            agreed += all(
                getattr(sharded, name).tobytes() == getattr(whole, name).tobytes()
                for name in ("tokens", "logprobs", "ranks", "top_tokens", "top_logprobs")
            )
    verdict = f"{agreed} of {SETTINGS.max_tokens} draws equal the whole row's, bit for bit"
    os.write(1, f"rank {rank}: {verdict}: {tokenizer.decode(tokens)!r}\n".encode())


def join(rank: int, store: str, work: Callable[[int], None]) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=RANKS)
    work(rank)
    dist.destroy_process_group()


def on_each_rank(work: Callable[[int], None]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        arguments = (f"{folder}/store", work)
        torch.multiprocessing.start_processes(join, arguments, RANKS, start_method="fork")


if __name__ == "__main__":
    on_each_rank(decode)
