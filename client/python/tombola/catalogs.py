"""Turns a catalog, in the forms that people keep one, into token ids and item ids.

docs/catalogs.md lists the forms.
"""

import itertools
import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .arrays import DLPackArray
from .errors import InvalidArgumentError

#: Token ids or token names; or in a string, tags such as "<a_1><b_2>" or plain text.
ItemTokens: TypeAlias = Sequence[int] | Sequence[str] | str
#: A dict maps ids to sequences, or sequences to an id or a list of ids.
Catalog: TypeAlias = DLPackArray | Iterable[ItemTokens] | Mapping[Any, Any]

_TAG = re.compile(r"<[^<>\s]+>")
_TAGS = re.compile(rf"\s*(?:{_TAG.pattern}[\s,]*)+")
_NUMBERS = re.compile(r"[\[(]?\s*\d+(?:[\s,]+\d+)*[\s,]*[\])]?")


class Source(NamedTuple):
    """What the extension builds from."""

    tokens: object  #: A matrix, or with `starts` the items one after another.
    starts: object
    ids: object
    offsets: object
    end_tokens: object


class Vocabulary:
    """Looks up token names, and tokenizes plain text."""

    def __init__(self, vocab: Mapping[str, int] | None, tokenizer: Any) -> None:
        if tokenizer is not None and not hasattr(tokenizer, "get_vocab"):
            raise TypeError(
                "tokenizer must be one of transformers or tokenizers; give a dict of token names "
                "as vocab"
            )
        self._vocab, self._tokenizer = vocab, tokenizer

    @cached_property
    def _names(self) -> Mapping[str, int]:
        if self._vocab is None and self._tokenizer is None:
            raise TypeError("token names need a vocab, which maps them to ids, or a tokenizer")
        return self._tokenizer.get_vocab() if self._vocab is None else self._vocab

    def look_up(self, tokens: list[Any]) -> list[Any]:
        if not any(issubclass(kind, str) for kind in set(map(type, tokens))):
            return tokens
        names = self._names
        try:
            return [names[token] if isinstance(token, str) else token for token in tokens]
        except KeyError as error:
            raise InvalidArgumentError(f"the vocabulary has no token {error}") from None

    def split(self, rows: list[Any]) -> list[Any]:
        """Replaces each string by its tokens.

        Tags are looked up, because a tokenizer that lacked one would spell it out without a word.
        """
        texts = [row for row in rows if _is_plain_text(row)]
        encoded = iter(self._tokenize(texts) if texts else ())
        return [
            next(encoded) if _is_plain_text(row) else _TAG.findall(row) if _is_text(row) else row
            for row in rows
        ]

    def _tokenize(self, texts: list[str]) -> Any:
        tokenizer = self._tokenizer
        if tokenizer is None:
            raise TypeError(f"{texts[0]!r} is plain text, which needs a tokenizer")
        if hasattr(tokenizer, "encode_batch"):
            encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
            # Such a tokenizer pads if its file says so.
            return [list(itertools.compress(each.ids, each.attention_mask)) for each in encodings]
        return tokenizer(texts, add_special_tokens=False)["input_ids"]


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_plain_text(value: object) -> bool:
    return isinstance(value, str) and not _TAGS.fullmatch(value)


def is_sequence(value: object) -> bool:
    """An array of no axes can be iterated by its type, but is one number."""
    return isinstance(value, Iterable) and not _is_text(value) and getattr(value, "ndim", 1) > 0


def is_numeric_array(value: object) -> bool:
    has_objects = isinstance(value, np.ndarray) and value.dtype.kind in "UOT"
    return hasattr(value, "__dlpack_device__") and not has_objects


def _tokens_in_key(key: object) -> Sequence[Any]:
    """Empty unless the key could be a sequence."""
    if isinstance(key, tuple):
        return key
    if isinstance(key, str) and _NUMBERS.fullmatch(key):
        return [int(digits) for digits in re.findall(r"\d+", key)]
    return _TAG.findall(key) if isinstance(key, str) and _TAGS.fullmatch(key) else ()


def _could_be_codes(value: Any) -> bool:
    return is_sequence(value) and sum(isinstance(each, numbers.Integral) for each in value) > 1


def _unzip(catalog: Mapping[Any, Any]) -> tuple[list[Any], list[Any]]:
    """The sequences and the ids of a dict, whichever are its keys."""
    keys = list(map(_tokens_in_key, catalog))
    lists = sum(len(tokens) > 1 for tokens in keys)
    has_tuples = any(isinstance(key, tuple) for key in catalog)
    if not (has_tuples or 2 * lists > len(keys) or (lists and all(keys))):
        return list(catalog.values()), list(catalog)
    has_digits = any(_is_text(key) and _NUMBERS.fullmatch(key) for key in catalog)
    if has_digits and all(map(_could_be_codes, catalog.values())):
        raise TypeError(
            "either the keys or the values could be the tokens; make tuples of the keys, or give "
            "the values as items and the keys as ids"
        )
    rows, ids = [], []
    for tokens, (key, value) in zip(keys, catalog.items(), strict=True):
        if not tokens:
            raise InvalidArgumentError(f"the key {key!r} is no sequence of tokens, as others are")
        if isinstance(value, Mapping):
            raise TypeError(f"the value of {key!r} is a mapping; give an id or a list of ids")
        for item_id in value if is_sequence(value) else [value]:
            rows.append(tokens)
            ids.append(item_id)
    return rows, ids


def _check_pairing(items: object, ids: Any) -> None:
    if isinstance(items, Mapping):
        raise TypeError("items is a mapping, which has its own ids")
    if any(isinstance(each, set | frozenset) for each in (items, ids)):
        raise TypeError("ids go with items by their order, so neither may be a set; give lists")
    if isinstance(ids, Mapping) and ids and set(ids) == set(range(len(ids))):
        raise TypeError(
            "ids is a mapping whose keys are row numbers; give ids.values() for its values, "
            "or list(ids) for its keys"
        )


def read_catalog(
    items: Any, ids: Any, offsets: Any, end_token: Any, vocabulary: Vocabulary
) -> Source:
    if _is_text(items):
        raise TypeError("items is a string; give a list or a dict of them")
    if ids is not None:
        _check_pairing(items, ids)
    if isinstance(items, Mapping):
        items, ids = _unzip(items)
    if _is_text(end_token) and not _is_plain_text(end_token):
        end_token = _TAG.findall(end_token)
    if end_token is not None:
        end_token = vocabulary.look_up(list(end_token) if is_sequence(end_token) else [end_token])
    if is_numeric_array(items):
        return Source(items, None, ids, offsets, end_token)

    rows = list(items)
    kinds = set(map(type, rows))
    if any(issubclass(kind, set | frozenset | Mapping) for kind in kinds):
        raise TypeError("an item's tokens must be in order: a list, not a set or a mapping")
    if any(issubclass(kind, str) for kind in kinds):
        ids = rows if ids is None and all(map(_is_plain_text, rows)) else ids
        rows = vocabulary.split(rows)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.uint64)
    given = list(itertools.chain.from_iterable(rows))
    tokens = vocabulary.look_up(given)
    if offsets is not None and tokens is not given:
        raise TypeError("offsets are for codes, and token names have ids of their own")
    return Source(tokens, starts, ids, offsets, end_token)
