"""The parts of a step."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import IntegerRows, Logits, NumberRows, PerRow, Tensor
from .sequences import Change, State
from .settings import Settings


class Kind(IntEnum):
    """What a row does."""

    DRAW = 0  #: Draws a token and appends it.
    PEEK = 1  #: Draws the same token, and leaves the sequence where it is.
    SCORE = 2  #: Gives the logprobs of the row's `score_tokens`.
    SCORE_ALL = 3  #: Gives the logprob of every token.
    DRAFT = 4  #: Draws the next draft after the row's `drafts`, from a row of `draft_logits`.
    VERIFY = 5  #: Verifies the row's `drafts`, and appends those accepted and one more token.
    BEAM = 6  #: One step of a beam search, from a row of logits for each live beam.
    #: Reports on each of the row's `score_tokens` as the next token, from a row of logits for each.
    SCORE_CONTINUATION = 7


class _SparseArrays(NamedTuple):
    ids: IntegerRows
    logits: NumberRows
    #: For each row, the log of the sum of exp(logit) over the full row. Raw logprobs need it.
    log_normalizers: Tensor | Sequence[float] | None = None


class PartialIds(np.ndarray[Any, np.dtype[np.int32]]):
    """The ids of partial rows, from `compact`. The type survives slicing, copying and pickling."""


class Sparse(_SparseArrays):
    """Rows that each draw as the dense row that is -inf wherever it lists nothing.

    A `partial` row instead lists the first tokens of a whole row, and gives that row's token or
    fails with `NeedsWholeRowError`. By default a row is partial if its ids are those of a partial
    row from `compact`, or a slice of them. Pass `partial` on if you convert those arrays.
    """

    _partial: Tensor | Sequence[bool] | bool | None = None

    def __new__(
        cls,
        ids: IntegerRows,
        logits: NumberRows,
        log_normalizers: Tensor | Sequence[float] | None = None,
        partial: Tensor | Sequence[bool] | bool | None = None,
    ) -> Self:
        rows = super().__new__(cls, ids, logits, log_normalizers)
        rows._partial = partial
        return rows

    @property
    def partial(self) -> Tensor | Sequence[bool] | bool:
        """One for all rows, or one for each."""
        if self._partial is not None:
            return self._partial
        if isinstance(self.ids, list | tuple):
            return [isinstance(row, PartialIds) for row in self.ids]
        return isinstance(self.ids, PartialIds)

    @partial.setter
    def partial(self, partial: Tensor | Sequence[bool] | bool) -> None:
        self._partial = partial

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**{**self._asdict(), "partial": self._partial, **changes})


class Probabilities(NamedTuple):
    """A drafter's distributions, a row for each draft."""

    ids: IntegerRows
    probabilities: NumberRows


class StepParts(TypedDict, total=False):
    """The keyword arguments of a step, besides `logits` and `sequences`. None is the default."""

    #: Applied in order, before the rows.
    changes: Iterable[Change] | None

    #: The columns of `logits` to use, if it is padded. Sparse rows alone need it too.
    vocab_size: int | None
    #: Logits rows that are numbered on after the dense ones.
    sparse: Sparse | None
    #: int32 words in which token t is bit t % 32 of word t // 32, and 1 allows.
    masks: Tensor | None
    #: Draft rows, numbered through the dense ones and on through the lists.
    draft_logits: Logits | None
    draft_vocab_size: int | None
    draft_probabilities: Probabilities | None
    #: A cudaStream_t, in place of the tensors' current stream.
    cuda_stream: int | None

    #: By default a search's row is `Kind.BEAM`, and any other `Kind.DRAW`.
    kinds: PerRow | None
    #: A row reads `logits_counts` rows from `logits_rows` on, and as many masks from `mask_rows` on
    #: (-1 is none). By default each starts where the one before ended, and a search reads a row
    #: for each live beam.
    logits_rows: PerRow | None
    logits_counts: PerRow | None
    mask_rows: PerRow | None
    #: The position that each row expects its sequence at; -1 is any.
    positions: PerRow | None
    score_tokens: IntegerRows | None
    drafts: IntegerRows | None
    #: Makes a row's drafts a tree: each one's parent among them, or -1. None is a chain.
    draft_parents: IntegerRows | None
    #: For the `token` and `block` rules, the draft row of each row's first draft; -1 is none.
    q_rows: PerRow | None
    #: An int32 or int64 CUDA matrix, padded with -1, for the rows that `drafts` has no list for.
    device_drafts: Tensor | None
    #: An int32 CUDA tensor: a row has no more device drafts than its count.
    device_draft_counts: Tensor | None
    #: The most device drafts that each row may have, and so has logits for. By default, the width.
    draft_limits: PerRow | None

    #: For rows with no `sequences`: one state for all or one each, settings to put in place of the
    #: states' own (each for all, or per row), and seeds likewise.
    states: State | Settings | Sequence[State | Settings | None] | None
    settings: dict[str, Any] | None
    seeds: PerRow | None

    #: Fixes the slots of a row, and fails a row that could need more. By default there are enough.
    token_stride: int | None
    #: Fixes the top logprobs of a token, and drops any more. By default it is the last axis of the
    #: device's top entries, or else the largest `logprobs` setting of the rows.
    top_stride: int | None
    #: False leaves the results' `endings` empty, and so saves listing the items at a trie's leaves.
    endings: bool | None
    #: CUDA tensors that an embedded step fills on its stream, `pad_token` in unused slots. Tokens
    #: are all int32 or all int64, logprobs float32, and the rest int32. `device_tokens` may be
    #: columns of a wider matrix.
    device_tokens: Tensor | None
    device_statuses: Tensor | None
    device_token_counts: Tensor | None
    device_logprobs: Tensor | None
    device_ranks: Tensor | None
    device_top_tokens: Tensor | None
    device_top_logprobs: Tensor | None
    pad_token: int | None


def pack_masks(allowed: ArrayLike) -> NDArray[np.int32]:
    """A step's `masks`, from booleans shaped [rows, vocabulary] in which True allows."""
    booleans = np.atleast_2d(allowed)
    if booleans.dtype != bool:
        raise TypeError(
            f"pack_masks takes booleans, not {booleans.dtype}; for an additive mask pass"
            " `mask == 0`, for ones and zeros `mask != 0`, and for ids set allowed_tokens"
        )
    packed = np.packbits(booleans, axis=-1, bitorder="little")
    words = np.zeros((*packed.shape[:-1], -(-packed.shape[-1] // 4)), np.int32)
    words.view(np.uint8)[..., : packed.shape[-1]] = packed
    return words
