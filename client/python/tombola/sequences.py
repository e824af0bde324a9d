"""A sequence's state, and the changes that a step makes to sequences before its rows run.

The caller chooses sequence ids, from 0 to 2^64 - 1. A change that fails changes nothing.
"""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from .arrays import Integers
from .settings import Settings

_FIELDS = ("settings", "prompt", "output", "sample_index", "trie", "excluded", "filter")


class _Stateful:
    def _state(self) -> tuple[object, ...]:
        """For the extension: the fields of tombola_state, in order, with None for those absent."""
        return tuple(map(self.__dict__.get, _FIELDS))


@dataclass
class State(_Stateful):
    """All that decides the next token, besides the logits."""

    settings: Settings | None = None
    prompt: Integers | None = None
    #: Produced so far. Its length is the position, on which the noise depends.
    output: Integers | None = None
    _: KW_ONLY
    #: Tells apart the completions of one request, which share a seed.
    sample_index: int = 0
    #: The name or hash of a trie that the output must follow.
    trie: str | None = None
    #: Items of that trie that the output may not lead to.
    excluded: Iterable[str | int] | None = None
    #: The name or hash of a filter of that trie, to whose items the output must lead.
    filter: str | None = None

    def __post_init__(self) -> None:
        # Each step reads the state again, and would find an iterator empty.
        for name in ("prompt", "output", "excluded"):
            value = getattr(self, name)
            if value is not None and isinstance(value, Iterator):
                setattr(self, name, list(value))


@dataclass
class Change(_Stateful):
    _kind: ClassVar[int]
    sequence: int


@dataclass
class Add(State, Change):
    """Add(sequence, settings, prompt, output, ...) starts a sequence, or resumes one."""

    _kind = 1


@dataclass
class Update(Change):
    """Replaces a sequence's settings. If the new ones have no seed, it keeps its own."""

    _kind = 2
    settings: Settings


@dataclass
class Append(Change):
    """Adds tokens to a sequence's output."""

    _kind = 3
    output: Integers


@dataclass
class Truncate(Change):
    """Keeps the first `position` tokens of a sequence's output."""

    _kind = 4
    position: int


@dataclass
class Fork(Change):
    """Starts a sequence as a copy of `source`, with another sample index."""

    _kind = 5
    source: int
    sample_index: int


@dataclass
class Drop(Change):
    """Forgets a sequence."""

    _kind = 6
