"""Catalogs of the token sequences that a model may produce. docs/tries.md walks through them."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from . import _native
from .arrays import Integers
from .catalogs import Catalog, ItemTokens, Vocabulary, is_sequence, read_catalog

#: Pads `Transition.next_nodes`, and is accepted as a node with no children. Node 0 is the root.
NO_NODE = 2**64 - 1


class TrieInfo(NamedTuple):
    hash: str  #: The trie's identity, which does not depend on the order of its items.
    items: int
    sequences: int
    bytes: int
    id_limit: int  #: The largest token id, plus 1.
    min_length: int
    max_length: int
    max_fan_out: int


class TrieItem(NamedTuple):
    id: str
    tokens: list[int]  #: With the end token, if the trie has one.


class TrieLevel(NamedTuple):
    nodes: int
    max_fan_out: int


class TrieListing(NamedTuple):
    tries: dict[str, TrieInfo]
    memory_used: int
    memory_limit: int  #: 0 is none.


@dataclass(frozen=True)
class Transition:
    """What follows a batch of nodes. Children are by ascending token, a row for each node."""

    child_counts: NDArray[np.uint32]
    tokens: NDArray[np.int32]  #: Padded with -1.
    next_nodes: NDArray[np.uint64]
    valid: NDArray[np.bool_]
    #: Given a vocab_size: booleans, or if packed uint64 words with token t at bit t % 64.
    masks: NDArray[Any] | None
    union_mask: NDArray[Any] | None


def follow_nodes(
    run: Callable[[Any], None], nodes: Integers, width: int | None, vocab_size: int, packed: bool
) -> Transition:
    """A transition, through a trie's call or a handle's."""
    if width is None:
        nodes = nodes if hasattr(nodes, "__len__") else list(nodes)  # type: ignore[arg-type]
        counts = {"child_counts": bytearray()}
        run((nodes, 0, 0, counts))
        width = int(np.frombuffer(counts["child_counts"], np.uint32).max(initial=1))
    prefix, word = ("packed_", np.uint64) if packed else ("", np.bool_)
    names = ["child_counts", "tokens", "next_nodes", "valid"]
    names += [f"{prefix}masks", f"{prefix}union_mask"] if vocab_size else []
    arrays = dict.fromkeys(names, bytearray())
    run((nodes, width, vocab_size, arrays))
    child_counts = np.frombuffer(arrays["child_counts"], np.uint32)

    def matrix(name: str, dtype: Any, columns: int) -> NDArray[Any]:
        return np.frombuffer(arrays[name], dtype).reshape(len(child_counts), columns)

    union: Any = np.frombuffer(arrays[f"{prefix}union_mask"], word) if vocab_size else None
    return Transition(
        child_counts,
        matrix("tokens", np.int32, width),
        matrix("next_nodes", np.uint64, width),
        matrix("valid", np.bool_, width),
        matrix(f"{prefix}masks", word, union.size) if vocab_size else None,
        union,
    )


def _spell_id(item_id: str | int) -> str:
    return item_id if isinstance(item_id, str) else str(operator.index(item_id))


class Trie:
    """Made by `build` or `open`. It never changes, and any threads and samplers may share it.

    It is a collection of `TrieItem`s, in the order of their tokens.
    """

    def __init__(self, trie: _native.Trie) -> None:
        if not isinstance(trie, _native.Trie):
            raise TypeError("use Trie.build or Trie.open")
        self._trie = trie
        self.info = TrieInfo(*trie.describe())

    @classmethod
    def build(
        cls,
        items: Catalog,
        ids: Iterable[str | int] | None = None,
        *,
        offsets: Integers | None = None,
        end_token: int | ItemTokens | None = None,
        vocab: Mapping[str, int] | None = None,
        tokenizer: Any = None,
        progress: Callable[[float], object] | None = None,
    ) -> Self:
        """From items in any order: a matrix, a list, or a dict keyed by their ids or their tokens.

        ids: by default a dict's own, or the items themselves if they are plain text, or else
            "0", "1", ...
        offsets: one for each level. The items are then codes, to which these are added.
        end_token: an id, a name or a list of them. It ends each item that does not already end
            with it, so that none is a prefix of another.
        vocab: the ids of token names such as "<a_1>". A `tokenizer` has them too, and also
            tokenizes plain text, as it stands and with no special tokens.
        """
        source = read_catalog(items, ids, offsets, end_token, Vocabulary(vocab, tokenizer))
        return cls(_native.build_trie(source, progress))

    def updated(
        self,
        add: Catalog = (),
        ids: Iterable[str | int] | None = None,
        *,
        remove: Iterable[str | int] = (),
        offsets: Integers | None = None,
        end_token: int | ItemTokens | None = None,
        vocab: Mapping[str, int] | None = None,
        tokenizer: Any = None,
        progress: Callable[[float], object] | None = None,
    ) -> Self:
        """A new trie: this one without the ids in `remove`, and then with the items in `add`.

        Those are read as in `build`, so give the `offsets` and `end_token` that built this trie. An
        id that stays and is added gains a sequence; remove it too in order to move it.
        """
        source = read_catalog(add, ids, offsets, end_token, Vocabulary(vocab, tokenizer))
        return type(self)(_native.build_trie(source, progress, self._trie, remove))

    @classmethod
    def open(cls, path: str | PathLike[str], *, copy: bool = True) -> Self:
        """Reads the file, which does not matter afterwards.

        `copy=False` maps it instead, so that processes share its memory. Writing over a mapped
        file, as `cp` does, gives wrong items or SIGBUS: replace it with `save` or `mv`.
        """
        return cls(_native.open_trie(path, copy))

    def save(self, path: str | PathLike[str]) -> None:
        """Replaces the file in one step."""
        self._trie.save(path)

    def level(self, depth: int) -> TrieLevel:
        return TrieLevel(*self._trie.level_at(depth))

    def transition(
        self,
        nodes: Integers,
        *,
        width: int | None = None,
        vocab_size: int = 0,
        packed: bool = False,
    ) -> Transition:
        """The children of each node, padded to `width`, or else to the most that any has."""
        return follow_nodes(self._trie.transition, nodes, width, vocab_size, packed)

    def __len__(self) -> int:
        return self.info.items

    def __iter__(self) -> Iterator[TrieItem]:
        return itertools.starmap(TrieItem, map(self._trie.item_at, range(len(self))))

    def __contains__(self, wanted: Any) -> bool:
        """Whether an item has this id, this whole sequence of tokens, or both: (id, tokens)."""
        if not is_sequence(wanted):
            return self._trie.contains(_spell_id(wanted), None)
        if isinstance(wanted, tuple | list) and len(wanted) == 2 and is_sequence(wanted[1]):
            return self._trie.contains(_spell_id(wanted[0]), wanted[1])
        return self._trie.contains(None, wanted)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._trie.to_bytes(),)

    def __repr__(self) -> str:
        return f"<Trie {self.info.hash} of {self.info.items} items>"


def _restore(data: bytes) -> Trie:
    return Trie(_native.trie_from_bytes(data))
