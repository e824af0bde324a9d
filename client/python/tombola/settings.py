"""How tokens are drawn. docs/settings.md describes each setting."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self, TypedDict, Unpack

from . import _native
from .arrays import IntegerRows, Integers


class SettingInfo(NamedTuple):
    name: str
    syntax: str  #: Of its value on the command line.
    default_text: str | None
    help: str


#: The SDK's table of settings, by name.
SETTINGS = {row[0]: SettingInfo(*row) for row in _native.describe_settings()}


class SettingValues(TypedDict, total=False):
    """The settings' types. None always means the default."""

    banned_tokens: Integers | None
    banned_ranges: Sequence[tuple[int, int]] | None
    allowed_tokens: Integers | None
    bad_words: IntegerRows | None
    no_repeat_ngram: int | None
    logit_bias: Mapping[int, float] | None
    repetition_penalty: float | None
    frequency_penalty: float | None
    presence_penalty: float | None
    penalize_prompt: bool | None
    penalty_window: int | None
    temperature: float | None
    min_p: float | None
    top_k: int | None
    top_p: float | None
    order: Literal["vllm", "transformers", "llama_cpp", "sglang"] | None
    seed: int | None
    logprobs: int | None
    logprobs_mode: Literal["raw", "processed", "masked", "tempered"] | None
    entropy: bool | None
    kept_tokens: int | None
    stop_tokens: Integers | None
    stop_sequences: IntegerRows | None
    min_tokens: int | None
    max_tokens: int | None
    ignore_stop_tokens: bool | None
    rule: Literal["match", "token", "block"] | None
    acceptance_threshold: float | None
    draft_temperature: float | None
    draft_min_p: float | None
    draft_top_k: int | None
    draft_top_p: float | None
    draft_unconstrained: bool | None
    beam_width: int | None
    length_penalty: float | None
    early_stopping: bool | Literal["false", "true", "never"] | None
    beam_softmax: Literal["vocabulary", "allowed"] | None
    beam_widths: Integers | None
    beam_margin: float | None
    beam_prefix_cap: int | None
    beam_prefix_length: int | None
    beam_sampling: bool | None
    chain: str | Sequence[str] | None
    top_n_sigma: float | None
    typical_p: float | None
    epsilon_cutoff: float | None
    eta_cutoff: float | None
    xtc_probability: float | None
    xtc_threshold: float | None
    dynatemp_range: float | None
    dynatemp_exponent: float | None
    min_keep: int | None
    sequence_bias: Mapping[tuple[int, ...], float] | Sequence[tuple[Integers, float]] | None
    forced_tokens: Integers | None
    penalty_exempt: Integers | None
    no_repeat_ngram_window: int | None
    bad_words_in_prompt: bool | None
    repetition_in_prompt: bool | None
    dry_multiplier: float | None
    dry_base: float | None
    dry_allowed_length: int | None
    dry_window: int | None
    dry_breakers: IntegerRows | None
    thinking_start: Integers | None
    thinking_end: Integers | None
    thinking_budget: int | None
    thinking_message: Integers | None
    loop_period: int | None
    loop_count: int | None


class Settings(_native.Settings):
    """A checked set of settings, which never changes. Each is an attribute.

    Raises InvalidArgumentError, by name, for one that is unknown or out of range.
    """

    __slots__ = ("_given",)
    _given: tuple[str, ...]

    def __new__(cls, **values: Unpack[SettingValues]) -> Self:
        self = super().__new__(cls, **values)
        self._given = tuple(name for name, value in values.items() if value is not None)
        return self

    def __getattr__(self, name: str) -> Any:
        if name not in SETTINGS:
            raise AttributeError(f"there is no setting {name!r}")
        return self._get(name)

    def as_dict(self) -> dict[str, Any]:
        """The settings that were given, as plain Python values."""
        return {name: self._get(name) for name in self._given}

    def replace(self, **values: Unpack[SettingValues]) -> Self:
        return type(self)(**{**self.as_dict(), **values})

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *SETTINGS]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Settings):
            return NotImplemented
        return all(self._get(name) == other._get(name) for name in SETTINGS)

    def __hash__(self) -> int:
        return hash((self.seed, self.temperature, self.top_k, self.top_p, self.max_tokens))

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value!r}" for name, value in self.as_dict().items())
        return f"Settings({values})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.as_dict(),)


def parse_setting(name: str, text: str) -> Any:
    """A setting's value, from the text that the command line takes, such as "5:-2,9:1.5"."""
    return _native.parse_setting(name, text)


def _restore(values: dict[str, Any]) -> Settings:
    return Settings(**values)
