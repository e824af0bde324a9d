"""Has transformers' `generate` draw and search through Tombola:

    model.generate(**inputs, custom_generate=tombola.transformers.generate)

docs/transformers.md describes the arguments. Here, `config` turns a GenerationConfig into settings,
`catalog` and `request` keep a call's tries and sequences on a sampler, and `draws` and `beams` are
the two loops.
"""

import inspect
from collections.abc import Iterable, Sequence
from types import FrameType
from typing import Any

import transformers

from ..errors import InvalidArgumentError
from ..filters import Filter
from ..sampler import Sampler
from ..settings import Settings
from ..tries import Trie
from .beams import search
from .catalog import Catalog
from .config import Processors, refuse_what_is_lacking
from .draws import draw
from .request import Request, prompt_count


def _frame_of_generate() -> FrameType:
    """`generate` hands a custom loop neither the streamer, the tokenizer nor their like."""
    code = inspect.unwrap(transformers.GenerationMixin.generate).__code__
    frame = inspect.currentframe()
    while frame and frame.f_code is not code:
        frame = frame.f_back
    if frame is None:
        raise InvalidArgumentError("pass this function to model.generate as custom_generate")
    return frame


def _tokenizer() -> Any:
    """`generate` has dropped it by now, but the decorator that called `generate` still has it."""
    decorator = _frame_of_generate().f_back
    tokenizer = decorator.f_locals.get("kwargs", {}).get("tokenizer") if decorator else None
    if tokenizer is None:
        raise InvalidArgumentError("stop_strings needs the model's tokenizer, as tokenizer=")
    return tokenizer


def generate(
    model: Any,
    input_ids: Any,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    seed: int | Sequence[int | None] | None = None,
    sampler: Sampler | None = None,
    *,
    stop_strings: str | Sequence[str] | None = None,
    trie: Trie | str | None = None,
    filter: Filter | str | Sequence[Filter | str | None] | None = None,
    excluded: Iterable[str | int] | Iterable[Iterable[str | int]] | None = None,
    beam_widths: Sequence[int] | None = None,
    beam_margin: float | None = None,
    beam_prefix_cap: int | None = None,
    beam_prefix_length: int | None = None,
    beam_sampling: bool | None = None,
    **model_kwargs: Any,
) -> Any:
    """For `custom_generate`. `model.generate` then takes these further arguments:

    seed: one for each prompt, or one for all, whose rows are still independent. Seeds that are
        None or -1 come from torch's generator.
    sampler: where to draw, such as on a server. By default in this process, beside the logits.
    trie: the catalog that the output must be an item of, or its name on the sampler. With
        `return_dict_in_generate`, the output's `item_ids` lists the items of each sequence.
    filter: the items that may be returned, or its name: one for all prompts, or one for each.
    excluded: ids of items to leave out: one list for all prompts, or a list for each.
    beam_widths and the rest: Tombola's settings of these names, for a search.
    """
    config, outer = generation_config, dict(_frame_of_generate().f_locals)
    processors = Processors(logits_processor, outer["logits_processor"])
    criteria = list(stopping_criteria)
    if stop_strings is not None:
        criteria.append(transformers.StopStringCriteria(_tokenizer(), stop_strings))
    refuse_what_is_lacking(config, outer, processors, criteria, bool(beam_sampling))
    beam_settings = Settings(
        beam_width=config.num_beams if beam_widths is None else None,
        beam_widths=beam_widths,
        beam_margin=beam_margin,
        beam_prefix_cap=beam_prefix_cap,
        beam_prefix_length=beam_prefix_length,
        beam_sampling=beam_sampling,
    )
    if config.num_beams == 1 and beam_settings != Settings(beam_width=1):
        name = next(name for name in beam_settings.as_dict() if name != "beam_width")
        raise InvalidArgumentError(f"{name} is for a search, so num_beams must be over 1")
    if max(beam_settings.beam_widths or [0]) > config.num_beams:
        raise InvalidArgumentError(f"beam_widths has a width over num_beams, {config.num_beams}")
    if (widths := beam_settings.beam_widths) and widths[-1] < config.num_return_sequences:
        raise InvalidArgumentError("num_return_sequences is over the last of beam_widths")
    catalog = Catalog(trie, filter, excluded, prompt_count(config, input_ids))
    # These are the streamer and synced_gpus, whose default depends on how the model is sharded.
    loop_arguments = model._extract_generation_mode_kwargs(
        None, {}, outer["synced_gpus"], None, outer["streamer"]
    )
    with Request(config, input_ids, processors, catalog, seed, sampler) as request:
        if config.num_beams > 1:
            return search(model, request, beam_settings, model_kwargs, **loop_arguments)
        return draw(model, request, criteria, {**loop_arguments, **model_kwargs})
