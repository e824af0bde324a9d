"""Usage: to_gguf.py MODEL OUT.gguf

Converts a model from the Hugging Face hub for llama.cpp: a GPT-2, such as distilbert/distilgpt2,
as f32; or a SmolLM2, such as HuggingFaceTB/SmolLM2-135M-Instruct, as Q8_0.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
from transformers import AutoModelForCausalLM, AutoTokenizer

Tensors = Iterator[tuple[str, Any]]


def describe_gpt2(model: Any, writer: Any) -> Tensors:
    writer.add_feed_forward_length(4 * model.config.hidden_size)
    writer.add_layer_norm_eps(model.config.layer_norm_epsilon)
    writer.add_tokenizer_pre("gpt-2")
    for key, tensor in model.state_dict().items():
        # GPT-2's layers keep their matrices transposed.
        yield key, tensor.T if ".h." in key and tensor.ndim == 2 else tensor


def describe_smollm(model: Any, writer: Any) -> Tensors:
    config = model.config
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_pre("smollm")
    for key, tensor in model.named_parameters():
        if "q_proj" in key or "k_proj" in key:
            # transformers rotates the two halves of a head, and llama.cpp neighbouring pairs.
            halves = tensor.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            yield key, halves.transpose(1, 2).reshape(tensor.shape)
        else:
            yield key, tensor


def add_tokenizer(name: str, config: Any, writer: Any) -> None:
    tokenizer = AutoTokenizer.from_pretrained(name)
    bpe = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    special = tokenizer.added_tokens_decoder
    kinds = (gguf.TokenType.NORMAL, gguf.TokenType.CONTROL)
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(sorted(bpe["vocab"], key=bpe["vocab"].get))
    writer.add_token_types([kinds[token in special] for token in range(len(bpe["vocab"]))])
    writer.add_token_merges([" ".join(pair) for pair in bpe["merges"]])
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)


def convert(name: str, path: Path) -> None:
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    config = model.config
    is_gpt2 = config.model_type == "gpt2"
    writer = gguf.GGUFWriter(path, config.model_type)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    add_tokenizer(name, config, writer)

    architecture = gguf.MODEL_ARCH.GPT2 if is_gpt2 else gguf.MODEL_ARCH.LLAMA
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    types = gguf.GGMLQuantizationType
    for key, tensor in (describe_gpt2 if is_gpt2 else describe_smollm)(model, writer):
        kind = types.F32 if is_gpt2 or tensor.ndim == 1 else types.Q8_0
        values = gguf.quantize(tensor.detach().contiguous().numpy(), kind)
        renamed = names.get_name(key, try_suffixes=(".weight", ".bias"))
        writer.add_tensor(renamed, values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert(sys.argv[1], Path(sys.argv[2]))
