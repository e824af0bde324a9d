"""The sizes that each feature is timed at, and inputs of those sizes."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import inputs

Tokens = NDArray[np.int32]
#: The vocabulary of catalogs, and of the cases that grow in rows.
CODES = 2048
ITEM_LENGTH = 8


@dataclass(frozen=True)
class Size:
    vocab: int
    history: int
    entries: int  #: Of a list, or the k of top-k.
    batch: int
    width: int  #: Beams, or drafts.
    items: int

    @functools.cached_property
    def rows(self) -> inputs.Rows:
        return inputs.model_like(self.vocab)

    @functools.cached_property
    def text(self) -> Tokens:
        """A history whose tokens fall off in frequency by Zipf's law, as words do."""
        random = np.random.default_rng(8)
        ranks = (self.vocab ** random.random(self.history)).astype(np.int32) - 1
        return random.permutation(self.vocab).astype(np.int32)[ranks]

    @functools.cached_property
    def ids(self) -> Tokens:
        """Distinct tokens, in no order."""
        return np.random.default_rng(9).permutation(self.vocab)[: self.entries].astype(np.int32)

    @functools.cached_property
    def phrases(self) -> Tokens:
        return np.random.default_rng(10).choice(self.text, (self.entries, 3))

    @functools.cached_property
    def biases(self) -> dict[int, float]:
        values = np.random.default_rng(11).normal(0, 2, self.entries)
        return dict(zip(self.ids.tolist(), values.tolist(), strict=True))

    @functools.cached_property
    def catalog(self) -> Tokens:
        return np.random.default_rng(12).integers(0, CODES, (self.items, ITEM_LENGTH), np.int32)


def many_rows(count: int, vocab: int = CODES, dtype: Any = np.float32) -> NDArray[Any]:
    return np.resize(inputs.model_like(vocab).astype(dtype), (count, vocab))


SMALL = Size(vocab=2048, history=64, entries=8, batch=1, width=4, items=1000)
# An eighth of LARGE in every way, so that a cost which is a product of two sizes stands out.
MIDDLE = Size(vocab=32_768, history=125_000, entries=1250, batch=128, width=31, items=125_000)
LARGE = Size(vocab=262_144, history=1_000_000, entries=10_000, batch=1024, width=248, items=10**6)
