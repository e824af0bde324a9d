"""The items that a call of `generate` may return: a trie, less what each prompt leaves out."""

import secrets
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import torch

from ..errors import InvalidArgumentError
from ..filters import Filter
from ..sampler import Sampler
from ..sequences import State
from ..settings import Settings
from ..steps import Kind
from ..tries import Trie
from .config import plain

#: A step returns at most 2^26 scores, and a vocabulary has at most 2^22 tokens.
_SCORED_AT_ONCE = 16


def _exclusions(excluded: Any, prompts: int) -> list[Any]:
    """A list of ids for each prompt."""
    if excluded is None or isinstance(excluded, str | bytes):
        return [excluded] * prompts  # The step refuses text, and says why.
    if isinstance(excluded, Mapping):
        raise TypeError("excluded is a mapping; give a list of ids, or a list for each prompt")
    entries = [*map(plain, plain(excluded))]
    if all(isinstance(entry, str | int) for entry in entries):
        return [entries] * prompts
    if len(entries) != prompts:
        raise InvalidArgumentError(f"excluded has {len(entries)} lists for {prompts} prompts")
    return [State(excluded=entry).excluded for entry in entries]


def _filters(given: Any, prompts: int) -> list[Filter | str | None]:
    filters = list(given) if isinstance(given, list | tuple) else [given] * prompts
    if not all(isinstance(each, Filter | str | None) for each in filters):
        raise TypeError("filter must be a tombola.Filter, or the name of one on the sampler")
    if len(filters) != prompts:
        raise InvalidArgumentError(
            f"filter has {len(filters)} entries for {prompts} prompts; "
            "to allow a list of ids, give tombola.Filter.build(trie, ids)"
        )
    return filters


class Catalog:
    """It is false without a trie. A sampler then refuses any filter or exclusion, and says why."""

    def __init__(self, trie: Trie | str | None, filters: Any, excluded: Any, prompts: int) -> None:
        if not isinstance(trie, Trie | str | None):
            raise TypeError("trie must be a tombola.Trie, or the name of one on the sampler")
        self.trie = trie
        self.filters = _filters(filters, prompts)
        self.excluded = _exclusions(excluded, prompts)
        # Other calls may be using the sampler.
        self._prefix = f"generate-{secrets.token_hex(8)}"

    def __bool__(self) -> bool:
        return self.trie is not None

    def _name(self, part: Trie | Filter | str | None) -> str | None:
        return f"{self._prefix}-{part.info.hash}" if isinstance(part, Trie | Filter) else part

    def put(self, sampler: Sampler, undo: ExitStack) -> None:
        """Names the trie and the filters that were given as objects, until `undo` is closed."""
        for name, part in {self._name(each): each for each in (self.trie, *self.filters)}.items():
            if name and isinstance(part, Trie):
                sampler.put_trie(name, part)
                undo.callback(sampler.drop_trie, name)
            elif name and isinstance(part, Filter):
                sampler.put_filter(name, part)
                undo.callback(sampler.drop_filter, name)

    def of_prompt(self, prompt: int) -> dict[str, Any]:
        """The fields of a `State` that hold it to the catalog."""
        return {
            "trie": self._name(self.trie),
            "filter": self._name(self.filters[prompt]),
            "excluded": self.excluded[prompt],
        }

    def forbid(self, sampler: Sampler, scores: Any, outputs: Any, rows: list[int]) -> Any:
        """`scores`, with -inf in these rows for each token that leads from `outputs` to no item.

        Such a token has a logprob of -inf even when all the logits are 0, which is how the sampler
        is asked. Only a search takes a filter with boosts, so that is left out of the question.
        """
        listed = sampler.list_filters() if any(each is not None for each in self.filters) else {}
        boosted = {
            key for name, info in listed.items() if info.has_boosts for key in (name, info.hash)
        }
        rows_each, states = len(scores) // len(self.filters), []
        processed = Settings(logprobs_mode="processed")
        for row in rows:
            state = State(processed, output=outputs[row], **self.of_prompt(row // rows_each))
            state.filter = None if state.filter in boosted else state.filter
            states.append(state)
        zeros, forbidden = torch.zeros(scores.shape[1]), torch.zeros(scores.shape, dtype=torch.bool)
        for start in range(0, len(rows), _SCORED_AT_ONCE):
            some = slice(start, start + _SCORED_AT_ONCE)
            count = len(rows[some])
            found = sampler.step(
                zeros, states=states[some], kinds=Kind.SCORE_ALL, logits_rows=[0] * count
            )
            forbidden.numpy()[rows[some]] = found.scores.reshape(count, -1) == -torch.inf
        return scores.masked_fill(forbidden.to(scores.device), -torch.inf)
