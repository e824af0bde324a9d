"""A model of one layer with random weights, so that an engine starts and steps in no time."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

VOCAB_SIZE = 300  # No multiple of a mask's word.
END, THINK, END_THINK = 0, 1, 2
_TEXT = "The quick brown fox jumps over the lazy dog, while seven wizards box with grumpy kittens."


def write(folder):
    pieces = Tokenizer(models.BPE())
    pieces.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    pieces.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCAB_SIZE,
        special_tokens=["<end>", "<think>", "</think>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    pieces.train_from_iterator([_TEXT], trainer)
    template = "{% for message in messages %}{{ message.content }}{% endfor %}"
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=pieces, eos_token="<end>", chat_template=template
    )
    assert len(tokenizer) == VOCAB_SIZE
    tokenizer.save_pretrained(folder)

    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 2}
    config = LlamaConfig(
        vocab_size=VOCAB_SIZE, num_hidden_layers=1, bos_token_id=None, eos_token_id=END, **sizes
    )
    model = LlamaForCausalLM(config)
    torch.nn.init.normal_(
        model.lm_head.weight, std=0.2
    )  # Logits about as peaked as a real model's.
    model.save_pretrained(folder)
    return str(folder)
