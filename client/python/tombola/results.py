"""What a step returns."""

from enum import IntEnum
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _native
from .errors import Error, Status, error_for

_Item = TypeVar("_Item", bound=np.generic)
_INT32, _UINT32, _UINT64, _FLOAT32 = (
    np.dtype(np.int32),
    np.dtype(np.uint32),
    np.dtype(np.uint64),
    np.dtype(np.float32),
)


class Finish(IntEnum):
    """Why a sequence has ended. Only RUNNING is false."""

    RUNNING = 0
    STOP_TOKEN = 1
    STOP_SEQUENCE = 2
    MAX_TOKENS = 3
    TRIE_LEAF = 4
    SEARCH_DONE = 5
    LOOP = 6


class Ending(NamedTuple):
    """One way that a sequence or a search ended."""

    tokens: list[int]  #: The whole output.
    finish: Finish
    score: float  #: Of a beam: the sum of its logprobs, biases and boost.
    #: Beams are ordered by this: score / length ** length_penalty, or under beam_sampling the
    #: score with its Gumbel noise.
    ranked_score: float
    items: list[str]  #: At a trie's leaf.


class Results:
    """numpy arrays that are this step's alone, and last as long as they are referred to.

    Those with a slot for each token are shaped [rows] in a step of draws. They are shaped
    [rows, slots] if the step verifies drafts, scores a continuation, has a beam search or was given
    a `token_stride`.
    An unused slot holds token -1, origin -1, logprob NaN and rank 0.
    """

    __slots__ = ("_step",)

    def __init__(self, step: _native.Step) -> None:
        self._step = step

    def _slots(self, name: str, dtype: np.dtype[_Item]) -> NDArray[_Item]:
        array = np.frombuffer(self._step.array(name), dtype)
        rows, stride, _ = self._step.shape()
        return array.reshape(rows, stride) if stride else array

    def _top(self, name: str, dtype: np.dtype[_Item]) -> NDArray[_Item]:
        rows, stride, top = self._step.shape()
        shape = (rows, stride, top) if stride else (rows, top)
        return np.frombuffer(self._step.array(name), dtype).reshape(shape)

    def _errors(self, statuses: NDArray[np.int32], name: str) -> dict[int, Error]:
        messages, size = memoryview(self._step.array(name)), _native.ERROR_BYTES
        return {
            index: error_for(
                statuses[index],
                bytes(messages[index * size : (index + 1) * size])
                .split(b"\0")[0]
                .decode(errors="replace"),
            )
            for index in np.flatnonzero(statuses > Status.FINISHED).tolist()
        }

    def __len__(self) -> int:
        return self._step.shape()[0]

    def __repr__(self) -> str:
        return f"Results(tokens={self.tokens!r}, statuses={self.statuses!r})"

    def check(self) -> None:
        """Raises the first failure of a change or a row, if there is one."""
        if failure := self._step.failure():
            raise self._attach(error_for(*failure))

    def _attach(self, error: Error) -> Error:
        """Apart from `check`, whose frame would otherwise hold the error in a cycle."""
        error.results = self
        return error

    @property
    def tokens(self) -> NDArray[np.int32]:
        """The new tokens, or the last token of each live beam."""
        return self._slots("tokens", _INT32)

    @property
    def origins(self) -> NDArray[np.int32]:
        """The draft that each token was, or -1; or the beam that it continues."""
        return self._slots("origins", _INT32)

    @property
    def logprobs(self) -> NDArray[np.float32]:
        """If the `logprobs` setting is on; or a beam's score so far."""
        return self._slots("logprobs", _FLOAT32)

    @property
    def ranks(self) -> NDArray[np.uint32]:
        """Likewise. 1 is the first token in rank order."""
        return self._slots("ranks", _UINT32)

    @property
    def top_counts(self) -> NDArray[np.uint32]:
        """How many top entries each token has."""
        return self._slots("top_counts", _UINT32)

    @property
    def top_tokens(self) -> NDArray[np.int32]:
        """Best first along one more axis, as long as the largest `logprobs`; padded with -1."""
        return self._top("top_tokens", _INT32)

    @property
    def top_logprobs(self) -> NDArray[np.float32]:
        """Padded with -inf."""
        return self._top("top_logprobs", _FLOAT32)

    @property
    def entropies(self) -> NDArray[np.float32]:
        """If the `entropy` setting is on: in nats, of the distribution that the logprobs are of."""
        return self._slots("entropies", _FLOAT32)

    @property
    def kept_counts(self) -> NDArray[np.uint32]:
        """If `kept_tokens` is on: how many tokens the chain kept, whether or not all are listed."""
        return self._slots("kept_counts", _UINT32)

    @property
    def kept_logprobs(self) -> NDArray[np.float32]:
        """Likewise each token's logprob within its kept set."""
        return self._slots("kept_logprobs", _FLOAT32)

    @property
    def kept_tokens(self) -> NDArray[np.int32]:
        """Best first along one more axis, as long as the largest `kept_tokens`; padded with -1."""
        slots = self.kept_counts
        ids = np.frombuffer(self._step.array("kept_tokens"), _INT32)
        return ids.reshape(*slots.shape, ids.size // max(slots.size, 1))

    @property
    def statuses(self) -> NDArray[np.int32]:
        """A `Status` for each row."""
        return np.frombuffer(self._step.array("statuses"), _INT32)

    @property
    def finishes(self) -> NDArray[np.int32]:
        """A `Finish` for each row, counting its new tokens."""
        return np.frombuffer(self._step.array("finishes"), _INT32)

    @property
    def seeds(self) -> NDArray[np.uint64]:
        """The seed that each row used, with which it can be replayed."""
        return np.frombuffer(self._step.array("seeds"), _UINT64)

    @property
    def positions(self) -> NDArray[np.uint32]:
        """Each sequence's position before the step."""
        return np.frombuffer(self._step.array("positions"), _UINT32)

    @property
    def token_counts(self) -> NDArray[np.uint32]:
        """1 for a draw; a round's new tokens; a search's live beams."""
        return np.frombuffer(self._step.array("token_counts"), _UINT32)

    @property
    def accepted(self) -> NDArray[np.uint32]:
        """How many of a round's tokens were drafts."""
        return np.frombuffer(self._step.array("accepted"), _UINT32)

    @property
    def change_statuses(self) -> NDArray[np.int32]:
        """A `Status` for each change."""
        return np.frombuffer(self._step.array("change_statuses"), _INT32)

    @property
    def unknown_excluded(self) -> NDArray[np.uint32]:
        """For each stateless row, how many excluded ids the trie lacks. The step also warns."""
        return np.frombuffer(self._step.array("unknown_excluded"), _UINT32)

    @property
    def change_unknown_excluded(self) -> NDArray[np.uint32]:
        """Likewise for each change."""
        return np.frombuffer(self._step.array("change_unknown_excluded"), _UINT32)

    @property
    def errors(self) -> dict[int, Error]:
        """The failure of each row that failed."""
        return self._errors(self.statuses, "errors")

    @property
    def change_errors(self) -> dict[int, Error]:
        return self._errors(self.change_statuses, "change_errors")

    @property
    def endings(self) -> dict[int, list[Ending]]:
        """For each row that ended a search or reached a trie's leaf; best first."""
        found: dict[int, list[Ending]] = {}
        for row, tokens, finish, score, ranked_score, items in self._step.endings():
            ending = Ending(tokens, Finish(finish), score, ranked_score, items)
            found.setdefault(row, []).append(ending)
        return found

    @property
    def scores(self) -> NDArray[np.float32]:
        """The score rows' logprobs, one row after another. A failed row's are NaN."""
        return np.frombuffer(self._step.array("scores"), _FLOAT32)

    @property
    def score_starts(self) -> NDArray[np.uintp]:
        """Where each row's `scores` start, and the last row's end. Empty if there are none."""
        return np.frombuffer(self._step.array("score_starts"), np.uintp)

    def scores_of(self, row: int) -> NDArray[np.float32]:
        """One row's part of `scores`."""
        row = range(len(self))[row]
        starts = self.score_starts
        return self.scores[starts[row] : starts[row + 1]] if starts.size else self.scores
