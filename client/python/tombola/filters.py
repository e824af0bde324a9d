"""The items of a trie that may be returned, and their boosts. docs/tries.md describes them."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, NamedTuple, Self

from . import _native
from .arrays import DLPackArray
from .catalogs import is_numeric_array
from .tries import Trie


class FilterInfo(NamedTuple):
    hash: str  #: The filter's identity, which does not depend on the order of its items.
    trie: str  #: The hash of the only trie that it works with.
    items: int
    bytes: int
    has_boosts: bool


def _has_booleans(values: Any) -> bool:
    """Of an array or a list."""
    kinds = set(map(type, values)) if isinstance(values, list) else getattr(values, "dtype", "")
    return "bool" in str(kinds)


class Filter:
    """Made by `build` or `open`. It never changes, and any threads and samplers may share it.

    Give it a name with `Sampler.put_filter`, and then give that name as a `State`'s `filter`.
    """

    def __init__(self, native: _native.Filter) -> None:
        if not isinstance(native, _native.Filter):
            raise TypeError("use Filter.build or Filter.open")
        self._filter = native
        self.info = FilterInfo(*native.describe())

    @classmethod
    def build(
        cls,
        trie: Trie,
        ids: DLPackArray | Iterable[str | int] | Mapping[Any, float],
        boosts: DLPackArray | Iterable[float] | None = None,
    ) -> Self:
        """Allows the items with these ids, and raises InvalidArgumentError for one the trie lacks.

        `boosts` has one for each id, or `ids` maps each to its boost. A search adds an item's boost
        to its score, and sampling takes only a filter without any.
        """
        if not isinstance(trie, Trie):
            raise TypeError(f"trie must be a Trie, not {type(trie).__name__}")
        if boosts is not None and isinstance(ids, Mapping | set | frozenset):
            raise TypeError("boosts go with ids by their order; give two lists, or one dict")
        if isinstance(ids, Mapping):
            boosts, ids = list(ids.values()), list(ids)
        # An array of integers is read in place of a million Python objects.
        are_numbers = is_numeric_array(ids)
        if are_numbers and _has_booleans(ids):
            raise TypeError("ids is a mask; give the ids that it picks, such as ids[mask]")
        if boosts is not None and not is_numeric_array(boosts):
            boosts = list(boosts)  # type: ignore[arg-type]
        if _has_booleans(boosts):
            raise TypeError("boosts are true or false; to allow some items, give only their ids")
        names, numbers = (None, ids) if are_numbers else (ids, None)
        return cls(_native.build_filter(trie._trie, names, numbers, boosts))

    @classmethod
    def open(cls, path: str | PathLike[str], *, copy: bool = True) -> Self:
        """Reads a file that `save` or `tombola trie filter` wrote. `copy` is as for a trie."""
        return cls(_native.open_filter(path, copy))

    def save(self, path: str | PathLike[str]) -> None:
        """Replaces the file in one step."""
        self._filter.save(path)

    def __len__(self) -> int:
        return self.info.items

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._filter.to_bytes(),)

    def __repr__(self) -> str:
        return f"<Filter {self.info.hash} of {self.info.items} items>"


def _restore(data: bytes) -> Filter:
    return Filter(_native.filter_from_bytes(data))
