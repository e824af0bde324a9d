"""Has transformers' `generate` draw through Tombola:

    model.generate(**inputs, custom_generate=tombola.transformers.generate)

transformers' own loop still runs the model, its cache, the streamer and the stopping criteria.
Tombola takes the place of its logits processors, and hands it each token as the one best score.
"""

import copy
import inspect
import secrets
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from .errors import InvalidArgumentError, UnsupportedError
from .sampler import Sampler, shared_sampler
from .sequences import Add, Change, Drop, Update
from .settings import Settings

_FORBIDDING = {
    transformers.RepetitionPenaltyLogitsProcessor,
    transformers.NoRepeatNGramLogitsProcessor,
    transformers.NoBadWordsLogitsProcessor,
    transformers.MinLengthLogitsProcessor,
    transformers.MinNewTokensLengthLogitsProcessor,
    transformers.SuppressTokensLogitsProcessor,
}
_TRUNCATING = {
    transformers.TemperatureLogitsWarper,
    transformers.TopKLogitsWarper,
    transformers.TopPLogitsWarper,
    transformers.MinPLogitsWarper,
    transformers.LogitNormalization,
}
_SETTING_OF_PROCESSOR = {
    "TopHLogitsWarper": "top_h",
    "TypicalLogitsWarper": "typical_p",
    "EpsilonLogitsWarper": "epsilon_cutoff",
    "EtaLogitsWarper": "eta_cutoff",
    "WatermarkLogitsProcessor": "watermarking_config",
    "SynthIDTextWatermarkLogitsProcessor": "watermarking_config",
}
_SETTINGS_OF_OTHER_LOOPS = (
    "constraints",
    "force_words_ids",
    "penalty_alpha",
    "dola_layers",
    "use_mtp",
    "prompt_lookup_num_tokens",
    "assistant_early_exit",
)


def _arguments_of_generate() -> dict[str, Any]:
    """`generate` gives a streamer the prompt, but hands a custom loop neither it nor its like."""
    code = inspect.unwrap(transformers.GenerationMixin.generate).__code__
    frame = inspect.currentframe()
    while frame and frame.f_code is not code:
        frame = frame.f_back
    if frame is None:
        raise InvalidArgumentError("pass this function to model.generate as custom_generate")
    return dict(frame.f_locals)


def _refuse_what_is_lacking(config: Any, assistant: Any, truncating: list[Any]) -> None:
    names = [type(each).__name__ for each in truncating if type(each) not in _TRUNCATING]
    lacking = [_SETTING_OF_PROCESSOR.get(name, name) for name in names]
    if config.get_generation_mode(assistant) not in ("greedy_search", "sample"):
        causes = [name for name in _SETTINGS_OF_OTHER_LOOPS if getattr(config, name, None)]
        causes += ["assistant_model"] if assistant is not None else []
        causes += ["num_beams"] if config.num_beams > 1 else []
        lacking += causes or [str(config.get_generation_mode(assistant))]
    if lacking:
        raise UnsupportedError(f"Tombola's generate has no {', '.join(lacking)}")


def _truncation(config: Any) -> Settings:
    if not config.do_sample:
        return Settings(temperature=0)
    return Settings(
        order="transformers",
        temperature=config.temperature,
        top_k=config.top_k,
        top_p=None if config.top_p is None else min(config.top_p, 1),
        min_p=config.min_p,
    )


def _seeds(seed: int | Sequence[int] | None, prompts: int, config: Any) -> list[int]:
    if seed is None:
        # As in transformers, greedy decoding leaves torch's generator alone.
        return torch.randint(2**53, (prompts,)).tolist() if config.do_sample else [0] * prompts
    seeds = torch.as_tensor(seed).tolist() if hasattr(seed, "shape") else seed
    if not isinstance(seeds, Sequence):
        return [seeds] * prompts
    if len(seeds) != prompts:
        raise InvalidArgumentError(f"seed has {len(seeds)} entries for {prompts} prompts")
    return list(seeds)


class _Draws:
    """The logits processor of one call of `generate`, with a sequence for each row."""

    def __init__(
        self,
        config: Any,
        forbidding: list[Any],
        truncating: list[Any],
        seeds: list[int],
        sampler: Sampler | None,
    ) -> None:
        self.config = config
        self.forbidding = transformers.LogitsProcessorList(forbidding)
        self.truncating = transformers.LogitsProcessorList(truncating)
        self.seeds = seeds
        self.sampler = sampler
        self.shows_scores = bool(config.return_dict_in_generate and config.output_scores)
        self.in_torch = self.shows_scores
        # Other calls may be using the sampler.
        first = secrets.randbits(63)
        self.sequences = range(first, first + len(seeds) * config.num_return_sequences)
        self.least_length = 0
        self.started = False

    def settings(self, length: int, vocab_size: int) -> Settings:
        config, settings = self.config, _truncation(self.config)
        if self.in_torch:
            return settings
        ends = [] if config._eos_token_tensor is None else config._eos_token_tensor.tolist()
        banned = [*(config.suppress_tokens or ()), *(ends if length < self.least_length else ())]
        words = config.bad_words_ids or ()
        return settings.replace(
            repetition_penalty=config.repetition_penalty,
            no_repeat_ngram=config.no_repeat_ngram_size,
            # transformers never bans an end token as a bad word.
            bad_words=[word for word in words if len(word) > 1 or word[0] not in ends],
            banned_tokens=[token for token in banned if 0 <= token < vocab_size],
        )

    def start(self, prompts: Any, vocab_size: int) -> list[Change]:
        config, length = self.config, prompts.shape[1]
        self.least_length = max(config.min_length or 0, length + (config.min_new_tokens or 0))
        settings, copies = self.settings(length, vocab_size), config.num_return_sequences
        self.started = True
        return [
            Add(
                sequence,
                settings.replace(seed=self.seeds[row // copies]),
                prompt,
                sample_index=row % copies,
            )
            for row, (sequence, prompt) in enumerate(
                zip(self.sequences, prompts.cpu(), strict=True)
            )
        ]

    def __call__(self, input_ids: Any, logits: Any) -> Any:
        length, vocab_size = input_ids.shape[1], logits.shape[1]
        if self.in_torch:
            logits = self.forbidding(input_ids, logits)
        readable = logits if logits.is_cuda else logits.cpu()
        self.sampler = self.sampler or shared_sampler(readable)
        changes: list[Change] = []
        if not self.started:
            changes = self.start(input_ids, vocab_size)
        elif length == self.least_length:
            settings = self.settings(length, vocab_size)
            changes = [Update(sequence, settings) for sequence in self.sequences]
        tokens = self.sampler.step(readable, self.sequences, changes=changes).tokens
        chosen = torch.from_numpy(tokens).to(logits.device, torch.long)
        self.choice = torch.zeros_like(logits).scatter_(1, chosen[:, None], 1.0)
        if self.shows_scores:
            self.scores = self.truncating(input_ids, logits)
        return self.choice

    def show_scores(self, input_ids: Any, _: Any) -> Any:
        """A stopping criterion that stops nothing. The loop has its tokens by now, and has kept the
        tensor that they came in as the step's scores."""
        self.choice.copy_(self.scores)
        return torch.zeros(len(input_ids), dtype=torch.bool, device=input_ids.device)

    def end(self) -> None:
        if self.sampler and self.started:
            self.sampler.step(changes=map(Drop, self.sequences), check=False)


def generate(
    model: Any,
    input_ids: Any,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    seed: int | Sequence[int] | None = None,
    sampler: Sampler | None = None,
    **model_kwargs: Any,
) -> Any:
    """For `custom_generate`. `model.generate` then takes two more arguments:

    seed: one for all the prompts, or one each. By default they come from torch's generator.
    sampler: where to draw, such as on a server. By default in this process, beside the logits.
    """
    config, outer = generation_config, _arguments_of_generate()
    custom = list(outer["logits_processor"])
    warps = [
        each not in custom and type(each).__name__.endswith("Warper") for each in logits_processor
    ]
    split = warps.index(True) if any(warps) else len(warps)
    forbidding, truncating = logits_processor[:split], logits_processor[split:]
    _refuse_what_is_lacking(config, outer["assistant_model"], truncating)

    seeds = _seeds(seed, len(input_ids) // config.num_return_sequences, config)
    draws = _Draws(config, forbidding, truncating, seeds, sampler)
    # Processors do not commute, so either Tombola does all of those before truncation, or torch.
    # transformers overlooks a bad word that is longer than the text so far.
    draws.in_torch |= any(each in custom or type(each) not in _FORBIDDING for each in forbidding)
    draws.in_torch |= any(len(word) > input_ids.shape[1] for word in config.bad_words_ids or ())
    if draws.shows_scores:
        stopping_criteria = transformers.StoppingCriteriaList(
            [draws.show_scores, *stopping_criteria]
        )
    greedy = copy.copy(config)
    greedy.do_sample = False
    try:
        return model._sample(
            input_ids,
            logits_processor=draws,
            stopping_criteria=stopping_criteria,
            generation_config=greedy,
            synced_gpus=bool(outer["synced_gpus"]),
            streamer=outer["streamer"],
            **model_kwargs,
        )
    finally:
        draws.end()
