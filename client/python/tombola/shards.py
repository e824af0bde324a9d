"""Tensor-parallel shards draw the token that the whole row would give, without gathering it.

Each shard has an embedded sampler, and gives it the same changes, rows and masks, with seeds.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from .arrays import Tensor
from .results import Results

#: Every shard's digest, its own too, one after another in any order, in host memory.
Digests: TypeAlias = Tensor | bytes | bytearray


class Exchange:
    """A sharded step under way. Until it ends or is dropped, its sampler takes no other step."""

    def __init__(self, handle: _native.Handle, step: _native.Step) -> None:
        self._handle = handle
        self._step = step
        #: What this shard sends to all the others; None once the step has ended.
        self.digest: NDArray[np.uint8] | None = None
        self._take(handle.digest_slice(step))

    def _take(self, answer: bytearray | bool) -> None:
        self.digest = None if isinstance(answer, bool) else np.frombuffer(answer, np.uint8)

    def merge(self, digests: Digests) -> None:
        """Ends the step, or sets the next `digest` to exchange. All shards do the same."""
        self._take(self._handle.merge(self._step, digests))

    def finish(self, *, check: bool = True) -> Results:
        """The results. A step that has not ended is abandoned: it fails, moving no sequence."""
        if self.digest is not None:
            self._take(self._handle.merge(self._step, None))
        results = Results(self._step)
        if check:
            results.check()
        return results
