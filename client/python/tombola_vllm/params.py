"""Translates a request's SamplingParams into Tombola's settings, or leaves it to vLLM."""

import difflib
import hashlib
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

import tombola
from tombola import InvalidArgumentError, Settings

_SAME_NAME = (
    *("temperature", "top_k", "top_p", "min_p"),
    *("repetition_penalty", "frequency_penalty", "presence_penalty"),
)
_TRANSLATED = (
    *("seed", "logit_bias", "allowed_token_ids", "bad_words", "_bad_words_token_ids"),
    *("min_tokens", "_all_stop_token_ids", "logprobs", "structured_outputs"),
    *("thinking_token_budget", "trace_decode_token_ids", "extra_args"),
)
_LEFT_TO_VLLM = ("logprob_token_ids", "watermarking")
# vLLM applies these before or after the draw, whoever makes it.
_NOT_THE_SAMPLERS = (
    *("n", "max_tokens", "stop", "stop_token_ids", "_stop_token_ids_set", "ignore_eos"),
    *("_eos_token_id", "repetition_detection", "include_stop_str_in_output"),
    *("prompt_logprobs", "prompt_logprob_token_ids", "prompt_logprob_start"),
    *("flat_logprobs", "_detokenize_logprobs", "detokenize", "skip_special_tokens"),
    *("spaces_between_special_tokens", "output_kind", "output_text_buffer_length"),
    *("stream_interval", "skip_clone", "skip_reading_prefix_cache", "_watermarking_skipped"),
    "routed_experts_prompt_start",
)
#: Every field of SamplingParams. The plugin does not start on a vLLM that has another.
FIELDS = {*_SAME_NAME, *_TRANSLATED, *_LEFT_TO_VLLM, *_NOT_THE_SAMPLERS}

# Settings that extra_args may not have, because vLLM decides them or cannot return their results.
_RESERVED = {
    *_SAME_NAME,
    *("seed", "logprobs", "logprobs_mode", "entropy", "kept_tokens"),
    *("stop_tokens", "stop_sequences", "min_tokens", "max_tokens", "ignore_stop_tokens"),
    *("rule", "acceptance_threshold", "length_penalty", "early_stopping"),
    *(name for name in tombola.SETTINGS if name.startswith(("draft_", "beam_"))),
}
# TOMBOLA_MAX_LOGPROBS. Every row of a step has room for as many top entries as its widest.
_MOST_TOP_ENTRIES = 1 << 26


def extra_settings(params: Any) -> dict[str, Any]:
    """Tombola's settings among extra_args. Other names there may be another plugin's."""
    extras = {}
    for name, value in (params.extra_args or {}).items():
        if name in _RESERVED:
            raise InvalidArgumentError(f"extra_args cannot set {name}, which vLLM decides")
        if name in tombola.SETTINGS:
            # The OpenAI server takes no nested lists or dicts, so those come as text.
            extras[name] = tombola.parse_setting(name, value) if isinstance(value, str) else value
        elif near := difflib.get_close_matches(str(name), tombola.SETTINGS, 1, cutoff=0.9):
            raise InvalidArgumentError(f"extra_args has {name}; the setting is spelt {near[0]}")
    return extras


def logprob_count(params: Any, config: Any) -> int:
    """How many top logprobs vLLM returns for each token; -1 if it returns no logprobs."""
    if params.logprobs == -1:
        return int(config.model_config.get_vocab_size())
    return -1 if params.num_logprobs is None else int(params.num_logprobs)


def top_count(params: Any, config: Any) -> int:
    """Likewise for Tombola, whose top entries under processed logprobs are the sampling mask too.

    `kept_tokens` lists the same set, but only on the host, where a GPU step would have to wait.
    """
    model = config.model_config
    count = max(logprob_count(params, config), params.top_k if model.return_sampling_mask else -1)
    return int(min(count, model.get_vocab_size()))


def reason_to_leave(params: Any, config: Any) -> str | None:
    """Names what only vLLM's sampler can do for this request; None if Tombola can do it all."""
    mode, top = config.model_config.logprobs_mode, top_count(params, config)
    slots = config.scheduler_config.max_num_seqs * (1 + config.num_speculative_tokens)
    if params.watermarking and config.watermark_config and params.temperature:
        return "watermarking"
    if params.logprob_token_ids:
        return "logprob_token_ids"
    if top >= 0 and mode == "processed_logits":
        return "logprobs under logprobs_mode processed_logits"
    if top >= 0 and mode == "processed_logprobs" and params.trace_decode_token_ids:
        # vLLM reports what a traced token's logprob would have been. A forced token's is 0.
        return "trace_decode_token_ids with processed logprobs"
    if top * slots > _MOST_TOP_ENTRIES:
        return f"{top} logprobs or kept tokens"
    if params.thinking_token_budget is not None:
        reasoning = config.reasoning_config
        end = reasoning.natural_reasoning_end_token_ids
        if reasoning.reasoning_end_token_ids[-len(end) :] != end:
            return "thinking_token_budget with a reasoning_end_str that lacks the parser's end"
    return None


def seed_for(params: Any, prompt: list[int]) -> int:
    """Clients send one seed with every request, so the prompt is mixed in to set them apart.

    Without a seed it follows numpy's generator, which vLLM seeds alike on every rank.
    """
    seed = np.random.randint(2**63) if params.seed is None else params.seed % 2**64
    key = int(seed).to_bytes(8, "little")
    digest = hashlib.blake2b(np.array(prompt, "<i4").tobytes(), digest_size=8, key=key).digest()
    return int.from_bytes(digest, "little")


def history_for(
    request: Any, settings: Settings, vocab_size: int
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The prompt and the output so far. An id of `vocab_size` has no logit, and matches nothing."""
    tokens = np.array(request.prefill_token_ids, np.int32)
    tokens[tokens < 0] = vocab_size
    prompt, output = np.split(tokens, [request.prompt_len])
    if settings.thinking_budget >= 0 and len(prompt) >= len(start := settings.thinking_start):
        # vLLM counts a budget from the last start, and Tombola from the first that is still open.
        is_start = (sliding_window_view(prompt, len(start)) == start).all(axis=1)
        prompt[np.flatnonzero(is_start)[:-1]] = vocab_size
    return prompt, output


def _logprob_settings(params: Any, config: Any) -> dict[str, Any]:
    if (top := top_count(params, config)) < 0:
        return {}
    # vLLM's raw logprobs follow a grammar's mask, and a greedy request's are at temperature 1.
    mode = "processed" if params.temperature else "tempered"
    is_raw = config.model_config.logprobs_mode.startswith("raw")
    return {"logprobs": top, "logprobs_mode": "masked" if is_raw else mode}


def _thinking_settings(budget: int, reasoning: Any) -> dict[str, Any]:
    end = reasoning.natural_reasoning_end_token_ids
    return {
        "thinking_budget": min(budget, 2**31 - 1),
        "thinking_start": reasoning.reasoning_start_token_ids,
        "thinking_message": reasoning.reasoning_end_token_ids[: -len(end)],
        "thinking_end": end,
    }


def settings_for(params: Any, config: Any, **more: Any) -> Settings:
    """Raises InvalidArgumentError or TypeError, by name, for what Tombola refuses."""
    values: dict[str, Any] = {name: getattr(params, name) for name in _SAME_NAME}
    values["top_k"] = min(params.top_k, config.model_config.get_vocab_size())
    if params.logit_bias:
        values["logit_bias"] = params.logit_bias
    if params.allowed_token_ids:
        values["allowed_tokens"] = params.allowed_token_ids
    if params.bad_words_token_ids:
        values |= {"bad_words": params.bad_words_token_ids, "bad_words_in_prompt": False}
    if params.trace_decode_token_ids:
        values["forced_tokens"] = params.trace_decode_token_ids
    if params.min_tokens:
        # vLLM's scheduler ends sequences, and under ignore_eos the end token ends nothing.
        values["stop_tokens"] = sorted(params.all_stop_token_ids)
        values |= {"min_tokens": params.min_tokens, "ignore_stop_tokens": True}
    if params.thinking_token_budget is not None:
        values |= _thinking_settings(params.thinking_token_budget, config.reasoning_config)
    values |= _logprob_settings(params, config)
    extras = extra_settings(params)
    if twice := sorted(extras.keys() & values.keys()):
        raise InvalidArgumentError(f"extra_args has {twice[0]}, which the request already sets")
    return Settings(**{**values, **extras, **more})


def refuse_extras(params: Any, reason: str) -> None:
    """For a request that is left to vLLM, whose sampler would ignore Tombola's settings."""
    if extras := extra_settings(params):
        raise InvalidArgumentError(
            f"extra_args has {', '.join(extras)}, but {reason} needs vLLM's own sampler"
        )
