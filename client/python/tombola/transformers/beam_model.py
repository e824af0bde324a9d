"""Runs a model for a beam search, on the live beams alone.

transformers runs every slot, and so runs each prompt `num_beams` times. Here the batch starts with
a row for each prompt, and it grows and shrinks with the live beams.
"""

import copy
from typing import Any

import torch
import transformers
from transformers.generation.utils import ALL_CACHE_NAMES

from ..errors import UnsupportedError


def _select(name: str, value: Any, rows: Any) -> Any:
    """Some rows of one of the model's arguments."""
    if name == "encoder_outputs" and value is not None:
        value = copy.copy(value)
        for key in list(value):
            value[key] = _select(key, value[key], rows)
    if not isinstance(value, torch.Tensor):
        return value
    # Multimodal positions are shaped [axes, batch, length].
    return value.index_select(
        int(name == "position_ids" and value.ndim == 3), rows.to(value.device)
    )


class BeamModel:
    """The model with its arguments and its cache, which have a row for each slot that it runs."""

    def __init__(self, model: Any, config: Any, arguments: dict[str, Any], slots: int) -> None:
        self.model, self.config, self.arguments = model, config, arguments
        self.has_run = False
        self.runs_every_slot = not self._can_change_batch_size()
        self.slots = self.row_of_slot = torch.arange(slots)

    def _caches(self) -> dict[str, Any]:
        """The argument's name depends on the model, and on the release of transformers."""
        found = {name: self.arguments.get(name) for name in ALL_CACHE_NAMES}
        return {name: cache for name, cache in found.items() if cache is not None}

    def _can_change_batch_size(self) -> bool:
        """Not with a static cache or a filled one, nor with images, which lie in their own way."""
        expand = transformers.GenerationMixin._expand_inputs_for_generation
        return (
            type(self.model)._expand_inputs_for_generation is expand
            and not hasattr(self.model, "_reorder_cache")
            and not self.arguments.get("mm_encoder_outputs")
            and not any(
                getattr(cache, "is_compileable", True) or cache.get_seq_length()
                for cache in self._caches().values()
            )
        )

    def _reorder(self, name: str, cache: Any, rows: Any, keeps_slots: bool) -> None:
        if hasattr(self.model, "_reorder_cache"):
            self.arguments[name] = self.model._reorder_cache(cache, rows)
        elif keeps_slots and isinstance(cache, transformers.EncoderDecoderCache):
            # All the beams of a prompt attend to the same output of the encoder.
            cache.self_attention_cache.reorder_cache(rows)
        elif hasattr(cache, "reorder_cache"):
            cache.reorder_cache(rows)
        else:
            raise UnsupportedError(
                f"num_beams needs use_cache=False, as {name} cannot be reordered"
            )

    def follow(self, live: list[int], parents: Any) -> None:
        """Takes the live slots, and the slot that each slot now continues."""
        slots = self.slots if self.runs_every_slot else torch.tensor(live)
        rows, keeps_slots = self.row_of_slot[parents[slots]], torch.equal(slots, self.slots)
        if self.has_run:
            for name, cache in self._caches().items():
                self._reorder(name, cache, rows, keeps_slots)
        # All the beams of a prompt have the same mask, positions and encoder's output.
        if not keeps_slots:
            self.arguments = {key: _select(key, each, rows) for key, each in self.arguments.items()}
            self.slots = slots
            # A slot that is not run shows the logits of the last live one before it.
            before = torch.searchsorted(slots, torch.arange(len(parents)), right=True) - 1
            self.row_of_slot = before.clamp(min=0)

    def run(self, input_ids: Any) -> Any:
        """The next logits of each row."""
        model, arguments = self.model, self.arguments
        input_ids = input_ids[self.slots.to(input_ids.device)]
        if self.has_run:
            length = 1 if arguments["use_cache"] else None
            inputs = model.prepare_inputs_for_generation(
                input_ids, next_sequence_length=length, **arguments
            )
            outputs = model(**inputs, return_dict=True)
        else:
            outputs = model._prefill(input_ids, self.config, arguments)
        self.has_run = True
        self.arguments = model._update_model_kwargs_for_generation(
            outputs, arguments, is_encoder_decoder=model.config.is_encoder_decoder
        )
        return outputs.logits[:, -1].to(input_ids.device)
