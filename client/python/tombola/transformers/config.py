"""What a GenerationConfig asks for: as Tombola's settings, as work for torch, or as a refusal."""

from typing import Any

import torch
import transformers

from ..errors import UnsupportedError
from ..settings import Settings

_ALWAYS_AGREED = {
    transformers.NoRepeatNGramLogitsProcessor,
    transformers.MinLengthLogitsProcessor,
    transformers.MinNewTokensLengthLogitsProcessor,
    transformers.SuppressTokensLogitsProcessor,
}
_PHRASE_BIASES = {transformers.NoBadWordsLogitsProcessor, transformers.SequenceBiasLogitsProcessor}
#: Each stage that Tombola has, with its setting, whose name is the same in both libraries.
_TRUNCATING = {
    transformers.TemperatureLogitsWarper: "temperature",
    transformers.TopKLogitsWarper: "top_k",
    transformers.TopPLogitsWarper: "top_p",
    transformers.MinPLogitsWarper: "min_p",
    transformers.TypicalLogitsWarper: "typical_p",
    transformers.EpsilonLogitsWarper: "epsilon_cutoff",
    transformers.EtaLogitsWarper: "eta_cutoff",
    transformers.LogitNormalization: None,
}
_SEARCH_CRITERIA = {transformers.MaxLengthCriteria, transformers.EosTokenCriteria}
_SETTING_OF_CLASS = {
    "TopHLogitsWarper": "top_h",
    "WatermarkLogitsProcessor": "watermarking_config",
    "SynthIDTextWatermarkLogitsProcessor": "watermarking_config",
    "StopStringCriteria": "stop_strings",
    "MaxTimeCriteria": "max_time",
}
_SETTINGS_THAT_BEAMS_LACK = ("output_attentions", "output_hidden_states", "low_memory")
_SETTINGS_OF_OTHER_LOOPS = (
    "constraints",
    "force_words_ids",
    "penalty_alpha",
    "dola_layers",
    "use_mtp",
    "prompt_lookup_num_tokens",
    "assistant_early_exit",
)


def plain(values: Any) -> Any:
    """An array or a tensor as Python's lists and numbers."""
    return values.tolist() if hasattr(values, "tolist") else values


def _tombola_agrees(processor: Any, prompts: Any) -> bool:
    """Whether Tombola's settings would do what this processor of transformers' own does."""
    if type(processor) is transformers.RepetitionPenaltyLogitsProcessor:
        # From 5.23 this skips left padding, which the other processors still count as history.
        skipped = processor.prompt_ignore_length
        return skipped is None or not torch.as_tensor(skipped).any()
    if type(processor) in _PHRASE_BIASES:
        # transformers can overlook a phrase that is longer than the text so far.
        return all(len(phrase) <= prompts.shape[1] for phrase in processor.sequence_bias)
    return type(processor) in _ALWAYS_AGREED


class Processors:
    """A call's logits processors, in two parts. Tombola always does the second."""

    def __init__(self, processors: Any, custom: Any) -> None:
        self.custom = list(custom)
        warps = [
            each not in self.custom and type(each).__name__.endswith(("Warper", "Normalization"))
            for each in processors
        ]
        split = warps.index(True) if any(warps) else len(warps)
        #: Those that forbid, bias and penalise.
        self.adjusting = transformers.LogitsProcessorList(processors[:split])
        #: Temperature, and all that follows it.
        self.truncating = transformers.LogitsProcessorList(processors[split:])

    def need_torch(self, prompts: Any) -> bool:
        """Processors do not commute, so either Tombola does all the adjusting, or torch does."""
        # Tombola's histories have no negative ids, which some models use in place of images.
        return bool((prompts < 0).any()) or any(
            each in self.custom or not _tombola_agrees(each, prompts) for each in self.adjusting
        )


def _setting_of(part: Any, otherwise: str | None = None) -> str:
    name = type(part).__name__
    return _SETTING_OF_CLASS.get(name, otherwise or name)


def refuse_what_is_lacking(
    config: Any,
    arguments: dict[str, Any],
    processors: Processors,
    criteria: list[Any],
    samples_beams: bool,
) -> None:
    """`arguments` are those of transformers' `generate`."""
    assistant = arguments["assistant_model"]
    lacking = [_setting_of(each) for each in processors.truncating if type(each) not in _TRUNCATING]
    mode = config.get_generation_mode(assistant)
    if mode in ("beam_search", "beam_sample"):
        # A search decides by itself which beams finish, and keeps only the model's logits.
        unseen = [each for each in criteria if type(each) not in _SEARCH_CRITERIA]
        names = [_setting_of(each, "stopping_criteria") for each in unseen]
        names += [name for name in ("assistant_model", "streamer") if arguments[name] is not None]
        names += [name for name in _SETTINGS_THAT_BEAMS_LACK if getattr(config, name, None)]
        lacking += [f"{name} with num_beams" for name in names]
        if config.do_sample and not samples_beams:
            lacking.append("do_sample with num_beams; give do_sample=False or beam_sampling=True")
    elif mode not in ("greedy_search", "sample"):
        causes = [name for name in _SETTINGS_OF_OTHER_LOOPS if getattr(config, name, None)]
        causes += ["assistant_model"] if assistant is not None else []
        causes += ["num_beam_groups"] if mode == "group_beam_search" else []
        lacking += causes or [str(mode)]
    if lacking:
        raise UnsupportedError(f"Tombola's generate has no {', '.join(lacking)}")


def end_tokens(config: Any) -> list[int]:
    return [] if config._eos_token_tensor is None else list(config._eos_token_tensor.tolist())


def least_length(config: Any, prompt_length: int) -> int:
    """The length, with the prompt, before which no end token may come."""
    return int(max(config.min_length or 0, prompt_length + (config.min_new_tokens or 0)))


def truncation(config: Any, processors: Processors) -> Settings:
    """transformers has made a processor for each stage that is on, and for no other."""
    names = (_TRUNCATING[type(each)] for each in processors.truncating)
    return Settings(order="transformers", **{name: getattr(config, name) for name in names if name})


def adjusted(settings: Settings, config: Any, vocab_size: int, bans_ends: bool) -> Settings:
    """Adds the settings that stand for the adjusting processors."""
    ends = end_tokens(config)
    suppressed = () if config.suppress_tokens is None else config.suppress_tokens
    banned = [*map(int, suppressed), *(ends if bans_ends else ())]
    words, biases = config.bad_words_ids or (), config.sequence_bias or {}
    return settings.replace(
        # Of a phrase that is listed twice, transformers keeps the last.
        sequence_bias=biases
        if isinstance(biases, dict)
        else {tuple(phrase): bias for phrase, bias in biases},
        repetition_penalty=config.repetition_penalty,
        no_repeat_ngram=config.no_repeat_ngram_size,
        # transformers never bans an end token as a bad word.
        bad_words=[word for word in words if len(word) > 1 or word[0] not in ends],
        banned_tokens=[token for token in banned if 0 <= token < vocab_size],
    )
