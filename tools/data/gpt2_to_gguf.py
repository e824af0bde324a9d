"""Usage: gpt2_to_gguf.py MODEL OUT.gguf

Converts a GPT-2 model from the Hugging Face hub, such as distilbert/distilgpt2, for llama.cpp.
"""

import json
import sys
from pathlib import Path

import gguf
from transformers import AutoModelForCausalLM, AutoTokenizer


def convert(name: str, path: Path) -> None:
    model = AutoModelForCausalLM.from_pretrained(name)
    config = model.config
    writer = gguf.GGUFWriter(path, "gpt2")
    writer.add_context_length(config.n_positions)
    writer.add_embedding_length(config.n_embd)
    writer.add_feed_forward_length(4 * config.n_embd)
    writer.add_block_count(config.n_layer)
    writer.add_head_count(config.n_head)
    writer.add_layer_norm_eps(config.layer_norm_epsilon)

    bpe = json.loads(AutoTokenizer.from_pretrained(name).backend_tokenizer.to_str())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(bpe["vocab"], key=bpe["vocab"].get))
    writer.add_token_merges([" ".join(pair) for pair in bpe["merges"]])
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config.n_layer)
    for key, tensor in model.state_dict().items():
        # GPT-2's layers keep their matrices transposed.
        values = tensor.T if ".h." in key and tensor.ndim == 2 else tensor
        renamed = names.get_name(key, try_suffixes=(".weight", ".bias"))
        writer.add_tensor(renamed, values.contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert(sys.argv[1], Path(sys.argv[2]))
