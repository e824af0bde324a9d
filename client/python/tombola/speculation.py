"""The whole loop of speculative decoding for one sequence. docs/speculation.md compares rules."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from .arrays import Integers, Tensor
from .errors import InvalidArgumentError
from .results import Finish
from .sequences import Add
from .settings import SETTINGS


class Forward(NamedTuple):
    """What a model is asked for: the logits that follow each of the last `rows` tokens.

    One with a cache drops its last `rolled_back` tokens, which leaves `cached`, and runs the tokens
    from there on. One without runs them all.
    """

    tokens: NDArray[np.int32]  #: The prompt, the output and the round's drafts so far.
    cached: int
    rolled_back: int
    rows: int


class Model(NamedTuple):
    #: Returns logits shaped [rows, vocab_size], which are assigned to a slice of the buffer.
    forward: Callable[[Forward], Any]
    vocab_size: int
    #: A tensor of max_drafts + 1 rows, to keep logits in another type or on a GPU. Default: f32.
    buffer: Tensor | None = None


#: A drafter with no logits: given the tokens so far and a count, up to that many that may follow.
Proposer: TypeAlias = Callable[[NDArray[np.int32], int], Integers]


class Constraint(Protocol):
    """A grammar or any other rule on the output, positioned after the sequence's `output`.

    The loop advances it over drafts to get their masks, and rolls back those that are refused. It
    is advanced only over tokens that its mask allowed, and never asked for a mask after one of the
    `stop_tokens`. When the loop returns, it is after exactly the tokens that were emitted.
    """

    def fill_mask(self, mask: NDArray[np.int32], /) -> None:
        """Sets the bits of the tokens that may come next: token t is bit t % 32 of word t // 32.

        The mask starts as zeros, and is filled in place.
        """

    def advance(self, token: int, /) -> object: ...

    def roll_back(self, count: int, /) -> object:
        """Takes back the last `count` tokens."""


def _callbacks_of(constraint: Constraint | None) -> tuple[Callable[..., object], ...]:
    if constraint is None:
        return ()
    fill: Callable[[NDArray[np.int32]], object] = constraint.fill_mask

    def fill_mask(words: bytearray) -> None:
        mask = np.frombuffer(words, np.int32)
        answer = fill(mask)
        if hasattr(answer, "shape") and not mask.any():
            raise InvalidArgumentError("fill_mask returned an array; fill the one that it is given")

    return fill_mask, constraint.advance, constraint.roll_back


class Emitted(NamedTuple):
    token: int
    position: int
    was_draft: bool
    finish: Finish
    items: list[str]  #: At a trie's leaf.
    logprob: float  #: These four, if the `logprobs` setting is on.
    rank: int
    top_tokens: NDArray[np.int32]
    top_logprobs: NDArray[np.float32]
    entropy: float  #: If the `entropy` setting is on.
    kept_count: int  #: These three, if `kept_tokens` is on.
    kept_logprob: float
    kept_tokens: NDArray[np.int32]


@dataclass(frozen=True)
class Speculation:
    """What the loop produced, and how well the drafter did."""

    tokens: list[int]
    finish: Finish  #: RUNNING if `on_token` stopped the loop.
    rule: str
    seed: int
    rounds: int  #: Each is one call of the target.
    drafted: int
    accepted: int
    acceptance_rate: float
    tokens_per_target_call: float
    #: By offset in the round.
    drafted_at: list[int]
    accepted_at: list[int]
    acceptance_rate_at: list[float]


class _Runner:
    """A model as the extension calls it."""

    def __init__(self, model: Model, max_drafts: int) -> None:
        self.model = model
        self.buffer: Any = model.buffer
        if self.buffer is None:
            self.buffer = np.empty((max_drafts + 1, model.vocab_size), np.float32)

    def __call__(self, tokens: bytearray, cached: int, back: int, rows: int, first: int) -> None:
        logits = self.model.forward(Forward(np.frombuffer(tokens, np.int32), cached, back, rows))
        found, wanted = tuple(getattr(logits, "shape", ())), (rows, self.model.vocab_size)
        if found != wanted:
            raise InvalidArgumentError(f"a model returned logits shaped {found}, not {wanted}")
        self.buffer[first : first + rows, : self.model.vocab_size] = logits


def run_loop(
    handle: _native.Handle,
    sequence: Add,
    target: Model,
    drafter: Model | Proposer,
    on_token: Callable[[Emitted], object] | None,
    max_drafts: int,
    draft_cost: float,
    constraint: Constraint | None,
) -> Speculation:
    if not isinstance(target, Model):
        raise TypeError("target must be a tombola.Model, which wraps a function that gives logits")
    if not 1 <= max_drafts <= _native.MAX_DRAFTS:
        raise InvalidArgumentError(f"max_drafts must be from 1 to {_native.MAX_DRAFTS}")
    tokens: list[int] = []

    def emit(token: int, position: int, was_draft: int, finish: int, *rest: Any) -> bool:
        tokens.append(token)
        if on_token is None:
            return False
        items, logprob, rank, top_tokens, top_logprobs, entropy, size, within, ids = rest
        emitted = Emitted(
            token,
            position,
            bool(was_draft),
            Finish(finish),
            items,
            logprob,
            rank,
            np.frombuffer(top_tokens, np.int32),
            np.frombuffer(top_logprobs, np.float32),
            entropy,
            size,
            within,
            np.frombuffer(ids, np.int32),
        )
        return on_token(emitted) is True

    def propose(context: bytearray, count: int) -> Integers:
        assert callable(drafter)
        return drafter(np.frombuffer(context, np.int32), count)

    runner = _Runner(target, max_drafts)
    helper = _Runner(drafter, max_drafts) if isinstance(drafter, Model) else None
    step = _native.Step(
        changes=[sequence],
        kinds=(),
        logits=runner.buffer,
        vocab_size=target.vocab_size,
        draft_logits=helper and helper.buffer,
        draft_vocab_size=helper and helper.model.vocab_size,
    )
    has_rule = sequence.settings is not None and "rule" in sequence.settings.as_dict()
    totals, (drafted_at, accepted_at, rate_at) = handle.speculate(
        step,
        runner,
        helper or propose,
        emit,
        max_drafts,
        draft_cost,
        has_rule,
        *_callbacks_of(constraint),
    )
    finish, rule, seed, rounds, drafted, accepted, _, rate, per_call = totals
    return Speculation(
        tokens,
        Finish(finish),
        SETTINGS["rule"].syntax.split("|")[rule],
        *(seed, rounds, drafted, accepted, rate, per_call),
        np.frombuffer(drafted_at, np.uint64).tolist(),
        np.frombuffer(accepted_at, np.uint64).tolist(),
        np.frombuffer(rate_at, np.float64).tolist(),
    )
