"""Records gpt2's logits along the path that the README's first command takes.

Rewrites all of tests/data but the stages and the searches. Needs torch, transformers and numpy.
"""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForCausalLM, AutoTokenizer

from transformers_answers import write_answers

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests" / "data"
LOGITS = DATA / "gpt2.npy"
VOCAB = DATA / "gpt2-vocab.json"

MODEL = "openai-community/gpt2"
PROMPT = "The train rolled slowly through the green hills."
FLAGS = ["--seed", "7", "--temperature", "0.8", "--top-p", "0.9"]
ROWS = 16
VOCAB_ENTRIES = 10_000


def decode(tombola: Path, *flags: str) -> str:
    command = [str(tombola), "decode", str(LOGITS), *FLAGS, *flags]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def record(tombola: Path, prompt: list[int]) -> tuple[NDArray[np.float16], list[int]]:
    """Feeds the model each token that Tombola draws from the rows so far."""
    model = AutoModelForCausalLM.from_pretrained(MODEL).eval()
    rows: list[NDArray[np.float16]] = []
    output: list[int] = []
    for _ in range(ROWS):
        with torch.no_grad():
            logits = model(torch.tensor([prompt + output])).logits[0, -1]
        rows.append(logits.to(torch.float16).numpy())
        np.save(LOGITS, np.stack(rows))
        output = [json.loads(line)["token"] for line in decode(tombola, "--json").splitlines()]
    return np.stack(rows), output


def write_vocab(vocab: dict[str, int], rows: NDArray[np.float16]) -> None:
    """Keeps the tokens that come closest to the top of any row."""
    closeness = (rows - rows.max(axis=1, keepdims=True)).max(axis=0)
    kept = set(np.argsort(-closeness, kind="stable")[:VOCAB_ENTRIES].tolist())
    entries = sorted((token, piece) for piece, token in vocab.items() if token in kept)
    subset = {piece: token for token, piece in entries}
    VOCAB.write_text(json.dumps(subset, ensure_ascii=False, separators=(",", ":")) + "\n", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tombola", type=Path, default=ROOT / "tools" / "tombola")
    tombola = parser.parse_args().tombola

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    prompt = tokenizer.encode(PROMPT)
    rows, output = record(tombola, prompt)
    write_vocab(tokenizer.get_vocab(), rows)
    write_answers(rows, prompt, output, DATA / "transformers.jsonl")
    # From the model's own tokenizer, so that the test which pins it checks ours too.
    text = tokenizer.decode(output, clean_up_tokenization_spaces=False)
    (DATA / "gpt2-text.txt").write_text(f"{text}\n", "utf-8")
    print(f"{PROMPT}{text}")


if __name__ == "__main__":
    main()
