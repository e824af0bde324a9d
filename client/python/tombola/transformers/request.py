"""One call of `generate`, as a sampler sees it: its sequences and their seeds."""

import secrets
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self

import torch

from ..errors import InvalidArgumentError
from ..sampler import Sampler, shared_sampler
from ..sequences import Add, Change, Drop
from ..settings import Settings
from .catalog import Catalog
from .config import Processors, plain

_NO_SEED = (None, -1)


def _seeds(seed: Any, prompts: int, copies: int, is_random: bool) -> list[tuple[int, int]]:
    """Each sequence's seed and sample index. Those that share a seed differ in their index."""
    seed = plain(seed)
    if seed in _NO_SEED:
        seed = [None] * prompts
    if not isinstance(seed, Sequence):
        return [(seed, row) for row in range(prompts * copies)]
    if len(seed) != prompts:
        raise InvalidArgumentError(f"seed has {len(seed)} entries for {prompts} prompts")
    # As in transformers, greedy decoding leaves torch's generator alone.
    if is_random and any(each in _NO_SEED for each in seed):
        picked = torch.randint(2**53, (prompts,)).tolist()
        seed = [new if old in _NO_SEED else old for old, new in zip(seed, picked, strict=True)]
    return [(each, index) for each in seed for index in range(copies)]


def prompt_count(config: Any, input_ids: Any) -> int:
    """transformers has repeated each prompt, once for each beam or returned sequence."""
    return len(input_ids) // int(max(config.num_beams, config.num_return_sequences))


class Request:
    """A search has a sequence for each prompt, and sampling has one for each row of the output.

    On leaving its `with` block, it takes all that it added off the sampler.
    """

    def __init__(
        self,
        config: Any,
        input_ids: Any,
        processors: Processors,
        catalog: Catalog,
        seed: Any,
        sampler: Sampler | None,
    ) -> None:
        self.config, self.input_ids = config, input_ids
        self.processors, self.catalog = processors, catalog
        #: One for each sequence.
        self.prompts = input_ids[:: config.num_beams]
        self.shows_scores = bool(config.return_dict_in_generate and config.output_scores)
        # Other calls may be using the sampler.
        first = secrets.randbits(63)
        self.sequences = range(first, first + len(self.prompts))
        self._seed, self._given_sampler = seed, sampler
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def start(self, logits: Any, settings: Settings, with_prompts: bool) -> list[Change]:
        """Settles on a sampler that can read these logits. Gives the first step's changes."""
        count = prompt_count(self.config, self.input_ids)
        copies = len(self.sequences) // count
        seeds = _seeds(self._seed, count, copies, self.config.do_sample or settings.beam_sampling)
        self.sampler = self._given_sampler or shared_sampler(logits)
        self.catalog.put(self.sampler, self._undo)
        self._undo.callback(self.sampler.step, changes=map(Drop, self.sequences), check=False)
        prompts = self.prompts.cpu() if with_prompts else [None] * len(self.prompts)
        return [
            Add(
                self.sequences[row],
                settings.replace(seed=seed),
                prompts[row],
                sample_index=index,
                **self.catalog.of_prompt(row // copies),
            )
            for row, (seed, index) in enumerate(seeds)
        ]

    def shown_scores(self, input_ids: Any, scores: Any, rows: list[int]) -> Any:
        """For `output_scores`: adjusted scores, after the catalog and the truncation.

        `rows` are the running ones.
        """
        if self.catalog:
            outputs = input_ids[:, self.prompts.shape[1] :].cpu()
            scores = self.catalog.forbid(self.sampler, scores, outputs, rows)
        return self.processors.truncating(input_ids, scores)


def readable(logits: Any) -> Any:
    """A sampler reads the host's memory and CUDA's, and no other accelerator's."""
    return logits if logits.is_cuda else logits.cpu()
