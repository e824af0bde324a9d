"""Greedy decoding and sampling.

transformers' own loop still runs the model, its cache, the streamer and the stopping criteria.
Tombola takes the place of its logits processors, and hands it each token as the one best score.
"""

import copy
from typing import Any

import torch
import transformers

from ..sequences import Change, Update
from ..settings import Settings
from .config import adjusted, least_length, truncation
from .request import Request, readable


class _Draws:
    """The loop's logits processor."""

    def __init__(self, request: Request) -> None:
        self.request, config = request, request.config
        self.in_torch = request.shows_scores or request.processors.need_torch(request.prompts)
        self.least_length = least_length(config, request.prompts.shape[1])
        self.running = list(range(len(request.sequences)))
        #: The items that each row has reached, which are none until it ends at a leaf.
        self.item_ids: list[list[str]] = [[] for _ in self.running]

    def settings(self, length: int, vocab_size: int) -> Settings:
        config, processors = self.request.config, self.request.processors
        settings = truncation(config, processors) if config.do_sample else Settings(temperature=0)
        if self.in_torch:
            return settings
        return adjusted(settings, config, vocab_size, length < self.least_length)

    def __call__(self, input_ids: Any, logits: Any) -> Any:
        request, length, vocab_size = self.request, input_ids.shape[1], logits.shape[1]
        if self.in_torch:
            logits = request.processors.adjusting(input_ids, logits)
        given = readable(logits)
        changes: list[Change] = []
        if length == request.prompts.shape[1]:
            changes = request.start(given, self.settings(length, vocab_size), not self.in_torch)
        elif length == self.least_length:
            settings = self.settings(length, vocab_size)
            changes = [Update(sequence, settings) for sequence in request.sequences]
        self.choice = torch.zeros_like(logits)
        # Without an end token the loop would not pad a row that has reached its item.
        if request.catalog and (pad := request.config.pad_token_id) in range(vocab_size):
            self.choice[:, pad] = 0.5
        # The loop can run one step past the last row's end, and then discards that step.
        if rows := self.running:
            sequences = [request.sequences[row] for row in rows]
            results = request.sampler.step(given, sequences, logits_rows=rows, changes=changes)
            self.choice[rows, results.tokens.tolist()] = 1
            for place, (ending,) in results.endings.items():
                self.item_ids[rows[place]] = ending.items
        if request.shows_scores:
            self.scores = request.shown_scores(input_ids, logits, rows)
        return self.choice


class _Stops(transformers.StoppingCriteriaList):  # type: ignore[misc]
    """The loop's stopping criteria, which also tell the draws which rows have ended."""

    def __init__(self, criteria: list[Any], draws: _Draws) -> None:
        super().__init__(criteria)
        self.draws = draws
        others = [each for each in criteria if not hasattr(each, "eos_token_id")]
        has_trie = bool(draws.request.catalog)
        # An item ends at its leaf, even if the end token comes earlier in it.
        self.asked = transformers.StoppingCriteriaList(others if has_trie else criteria)
        # The loop pads an ended row only if there is an end token. Otherwise the row goes on.
        self.pads = has_trie or len(others) < len(criteria)

    def __call__(self, input_ids: Any, scores: Any, **options: Any) -> Any:
        draws = self.draws
        if draws.request.shows_scores:
            # The loop has its tokens by now, and has kept their tensor as the step's scores.
            draws.choice.copy_(draws.scores)
        stopped = self.asked(input_ids, scores, **options)
        if draws.request.catalog:
            stopped = stopped | stopped.new_tensor([bool(ids) for ids in draws.item_ids])
        if self.pads:
            ended = stopped.tolist()
            draws.running = [row for row in draws.running if not ended[row]]
        return stopped


def draw(model: Any, request: Request, criteria: list[Any], loop_arguments: dict[str, Any]) -> Any:
    draws, greedy = _Draws(request), copy.copy(request.config)
    greedy.do_sample = False
    output = model._sample(
        request.input_ids,
        logits_processor=draws,
        stopping_criteria=_Stops(criteria, draws),
        generation_config=greedy,
        **loop_arguments,
    )
    if request.catalog and greedy.return_dict_in_generate:
        output["item_ids"] = draws.item_ids
    return output
