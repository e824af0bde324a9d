"""Catalogs of plain names, with real tokenizers."""

import tokenizers

from tombola import Trie


def test_both_kinds_of_tokenizer_give_the_models_own_tokens(tokenizer):
    padding = tokenizers.Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    padding.enable_padding()
    names = {name: " " + name for name in ("New York", "New York City", "Oslo")}
    for each in (tokenizer, padding):
        trie = Trie.build(names, tokenizer=each, end_token=["Ċ", tokenizer.eos_token_id])
        assert dict(trie) == {
            name: tokenizer.encode(f"{text}\n<|endoftext|>") for name, text in names.items()
        }
