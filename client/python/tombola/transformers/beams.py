"""Beam search, in a loop of our own.

transformers gives each prompt `num_beams` consecutive *slots*, and its logits processors and its
outputs depend on that layout, so the loop keeps it. A prompt's live beams fill its first slots.
"""

from typing import Any

import torch
from transformers.generation import GenerateBeamDecoderOnlyOutput, GenerateBeamEncoderDecoderOutput

from ..errors import NothingLeftError
from ..results import Ending, Finish, Results
from ..sequences import Change
from ..settings import Settings
from ..steps import Kind, Sparse
from .beam_model import BeamModel
from .config import adjusted, end_tokens, least_length, truncation
from .request import Request, readable

_NO_ENDING = Ending([], Finish.RUNNING, -torch.inf, -torch.inf, [])


class _Searches:
    """A search for each prompt, with its beams laid out in slots."""

    def __init__(self, model: BeamModel, request: Request, given: Settings) -> None:
        self.request, self.config, self.width = request, request.config, request.config.num_beams
        self.model, self.given = model, given
        self.in_torch = request.processors.need_torch(request.prompts) or bool(
            # Tombola's softmax comes before a penalty or a bias, and this one after.
            self.config.renormalize_logits and request.processors.adjusting
        )
        self.input_ids, self.depth = request.input_ids, 0
        # This is how transformers pads a result, even though that skips a pad token of 0.
        ends = end_tokens(self.config)
        pad = self.config._pad_token_tensor
        self.padding = int(pad or ends[0]) if ends else -1 if pad is None else int(pad)
        #: How many live beams each search has that is still running.
        self.counts = dict.fromkeys(range(len(request.prompts)), 1)
        self.endings: dict[int, list[Ending]] = {}
        #: For each step, the slot that each (slot, token) went on in.
        self.moves: list[dict[tuple[int, int], int]] = []
        self.scores: list[Any] = []
        self.logits: list[Any] = []
        self.model.follow(self.live_slots(), torch.arange(len(self.input_ids)))

    def live_slots(self) -> list[int]:
        firsts = ((prompt * self.width, count) for prompt, count in self.counts.items())
        return [slot for first, count in firsts for slot in range(first, first + count)]

    def settings(self, vocab_size: int) -> Settings:
        config, length = self.config, self.request.prompts.shape[1]
        min_tokens = 0 if self.in_torch else least_length(config, length) - length
        # An item ends at its leaf, even if the end token comes earlier in it.
        stops = end_tokens(config) if min_tokens or not self.request.catalog else []
        settings = self.given.replace(
            **truncation(config, self.request.processors).as_dict(),
            length_penalty=config.length_penalty,
            early_stopping=config.early_stopping,
            beam_softmax="allowed" if config.renormalize_logits else None,
            stop_tokens=[token for token in stops if token < vocab_size],
            min_tokens=min(min_tokens, config.max_length - length),
            max_tokens=config.max_length - length,
        )
        return settings if self.in_torch else adjusted(settings, config, vocab_size, False)

    def step(self) -> None:
        request, config = self.request, self.config
        logits, row_of_slot = self.model.run(self.input_ids), self.model.row_of_slot
        if config.return_dict_in_generate and config.output_logits:
            self.logits.append(logits[row_of_slot].float())
        if self.in_torch or request.shows_scores:
            logprobs = logits.float().log_softmax(-1)[row_of_slot]
            scores = request.processors.adjusting(self.input_ids, logprobs)

        given, changes = readable(logits), list[Change]()
        vocab_size, firsts = logits.shape[1], [prompt * self.width for prompt in self.counts]
        if not self.depth:
            changes = request.start(given, self.settings(vocab_size), not self.in_torch)
        rows: dict[str, Any] = {"logits": given, "logits_rows": row_of_slot[firsts]}
        if self.in_torch:
            # Adjusted logprobs are not normalised again, so they go with a log-normaliser of 0.
            tokens = torch.arange(vocab_size, dtype=torch.int32).expand(scores.shape)
            sparse = Sparse(tokens, scores.cpu(), [0.0] * len(scores))
            rows = {"sparse": sparse, "vocab_size": vocab_size, "logits_rows": firsts}
        results = request.sampler.step(
            sequences=[request.sequences[prompt] for prompt in self.counts],
            changes=changes,
            kinds=Kind.BEAM,
            logits_counts=list(self.counts.values()),
            token_stride=self.width,
            **rows,
        )
        if request.shows_scores:
            shown = self.live_slots() if self.depth else list(range(len(scores)))
            self.scores.append(request.shown_scores(self.input_ids, scores, shown))
        self.advance(results)

    def advance(self, results: Results) -> None:
        slots, running = len(self.input_ids), list(self.counts)
        parents, tokens = list(range(slots)), [max(self.padding, 0)] * slots
        self.endings |= {running[row]: found for row, found in results.endings.items()}
        counts = zip(running, results.token_counts.tolist(), strict=True)
        self.counts = {prompt: count for prompt, count in counts if count}
        origins, new_tokens = results.origins.tolist(), results.tokens.tolist()
        for row, prompt in enumerate(running):
            first, count = prompt * self.width, self.counts.get(prompt, 0)
            for place in range(self.width if count else 0):
                # Processors see every slot, so a spare one repeats the last live beam.
                beam = min(place, count - 1)
                parents[first + place] = first + origins[row][beam]
                tokens[first + place] = new_tokens[row][beam]
        self.depth += 1
        if live := self.live_slots():
            self.moves.append({(parents[slot], tokens[slot]): slot for slot in live})
            column = self.input_ids.new_tensor(tokens)[:, None]
            self.input_ids = torch.cat([self.input_ids[parents], column], 1)
            self.model.follow(live, torch.tensor(parents))

    def path(self, prompt: int, ending: Ending) -> list[int]:
        """The slot that each of an ending's tokens was chosen in."""
        slots = [prompt * self.width]
        for moves, token in zip(self.moves, ending.tokens[:-1], strict=False):
            slots.append(moves[slots[-1], token])
        return slots[: len(ending.tokens)]

    def output(self, is_encoder_decoder: bool) -> Any:
        request, config, wanted = self.request, self.config, self.config.num_return_sequences
        returned = []
        for prompt in range(len(request.prompts)):
            if not (found := self.endings.get(prompt)):
                raise NothingLeftError(
                    f"prompt {prompt} reached no item in {self.depth} tokens; raise max_new_tokens"
                )
            returned += [(prompt, each) for each in (found + [_NO_ENDING] * wanted)[:wanted]]
        length = max(len(ending.tokens) for _, ending in returned)

        def padded(rows: list[list[int]], padding: int) -> Any:
            return self.input_ids.new_tensor(
                [row + [padding] * (length - len(row)) for row in rows]
            )

        outputs = padded([ending.tokens for _, ending in returned], self.padding)
        sequences = torch.cat([request.prompts.repeat_interleave(wanted, 0), outputs], 1)
        if not config.return_dict_in_generate:
            return sequences
        kind = (
            GenerateBeamEncoderDecoderOutput
            if is_encoder_decoder
            else GenerateBeamDecoderOnlyOutput
        )
        # A sample is ranked by its noise too, which would mean nothing to the caller.
        is_sample = self.given.beam_sampling
        scores = [each.score if is_sample else each.ranked_score for _, each in returned]
        output = kind(
            sequences=sequences,
            sequences_scores=sequences.new_tensor(scores, dtype=torch.float32),
            scores=tuple(self.scores) or None,
            logits=tuple(self.logits) or None,
            beam_indices=padded([self.path(*each) for each in returned], -1).int(),
        )
        if request.catalog:
            output["item_ids"] = [list(ending.items) for _, ending in returned]
        return output


def search(
    model: Any,
    request: Request,
    given: Settings,
    arguments: dict[str, Any],
    synced_gpus: bool,
) -> Any:
    """`given` has the width and the settings that transformers lacks."""
    beam_model = BeamModel(model, request.config, arguments, len(request.input_ids))
    searches = _Searches(beam_model, request, given)
    while model._has_unfinished_sequences(
        not searches.counts, synced_gpus, device=request.input_ids.device
    ):
        if searches.counts:
            searches.step()
        else:
            # The other ranks of a sharded model still need this one's part in each forward pass.
            beam_model.run(searches.input_ids)
    return searches.output(model.config.is_encoder_decoder)
