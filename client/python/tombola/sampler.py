"""A handle on an engine, in this process or behind a server."""

import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from .arrays import Integers, Logits, PerRow, Tensor
from .filters import Filter, FilterInfo
from .results import Results
from .sequences import Add, Change, State
from .settings import Settings
from .shards import Digests, Exchange
from .speculation import Constraint, Emitted, Model, Proposer, Speculation, run_loop
from .steps import PartialIds, Sparse, StepParts
from .tries import Transition, Trie, TrieInfo, TrieListing, follow_nodes

_Path = str | os.PathLike[str] | None
_States = State | Settings | Sequence[State | Settings | None] | None
_DLPACK_CUDA = (2, 13)


class Options(TypedDict, total=False):
    """The fields of tombola_options. None is the default."""

    #: In this process only; a server has its own.
    backend: Literal["auto", "portable", "avx2", "avx512", "cuda"] | None
    #: The most that a batch uses. The default is one for each CPU, up to 16.
    threads: int | None
    #: The GPU of the CUDA back end, or of a served step's tensors.
    device: int | None
    #: The CUDA back end's waits sleep, which frees a core but wakes later. By default they spin.
    sleep_in_waits: bool | None

    transport: Literal["inline", "shm", "cuda"] | None
    #: For connecting, and for each step. The defaults are 5 s and 60 s.
    timeout_ms: int | None
    tls: bool | None
    tls_ca_file: _Path
    tls_certificate_file: _Path
    tls_key_file: _Path
    tls_server_name: str | None
    token_file: _Path
    trusted_network: bool | None
    #: How long to search for another server when one is lost, or not to search.
    failover_ms: int | None
    no_failover: bool | None


class Pending:
    """A step in flight. Its logits, masks and device results are in use until it has ended.

    It runs whether or not it is waited for. A call that needs the sampler to itself, such as
    `step`, ends it first, and `wait` then still gives its results.
    """

    __slots__ = ("_sampler", "_step")

    def __init__(self, sampler: "Sampler", step: _native.Step) -> None:
        self._sampler = sampler
        self._step = step

    def wait(self, *, check: bool = True) -> Results:
        """Ends this step, and any before it, whose results stay with their own `Pending`."""
        results = Results(self._step)
        if self._sampler._handle.wait(self._step) and check:
            results.check()
        return results

    def done(self) -> bool:
        """Whether `wait` would return at once. Ends the steps up to this one that are ready."""
        return self._sampler._handle.poll(self._step) is not None


class DeviceBuffer:
    """Bytes on a GPU: `torch.as_tensor(buffer, device="cuda").view(dtype)` uses them in place."""

    def __init__(self, buffer: _native.Buffer, size: int) -> None:
        self._buffer = buffer
        self.__cuda_array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (buffer.address(), False),
            "version": 3,
        }


class Sampler:
    """Holds sequences and runs steps: here, or on the tombolad at "HOST:PORT" or "unix:PATH".

    Several addresses, with commas between them, are replicas to move among.
    Calls release the GIL. Threads may share a sampler, and their calls then take turns.
    """

    def __init__(self, address: str | None = None, **options: Unpack[Options]) -> None:
        self._handle = _native.Handle(address=address, **options)

    def close(self) -> None:
        """Frees the sequences, and abandons steps in flight."""
        self._handle.close()

    def __del__(self) -> None:
        # A step in flight can hold a buffer, which holds the handle, which holds that step.
        if hasattr(self, "_handle"):
            self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def backend(self) -> str:
        """The back end in use; "auto" for a served sampler."""
        return self._handle.backend()

    def sample(
        self,
        logits: Logits,
        states: _States = None,
        *,
        masks: Tensor | None = None,
        **settings: Any,
    ) -> NDArray[np.int32]:
        """Draws a token from each row, keeping nothing. The result lacks the logits' last axis.

        A setting is one value for all rows or, unless it is a list itself, one for each. Rows
        that share a seed are independent, but calls that do are not: for a run of tokens, use a
        sequence, or a `State` with the output so far.
        """
        step = _native.Step(
            logits=logits, states=states, masks=masks, settings=settings, endings=False
        )
        if self._handle.run(step):
            Results(step).check()
        tokens = np.frombuffer(step.array("tokens"), np.int32)
        shape = step.batch_shape()
        return tokens if shape is None else tokens.reshape(shape)[()]

    def apply(self, *changes: Change) -> None:
        """Changes sequences, as a step of its own."""
        self.step(changes=changes)

    def step(
        self,
        logits: Logits | None = None,
        sequences: PerRow | None = None,
        *,
        check: bool = True,
        **parts: Unpack[StepParts],
    ) -> Results:
        """Runs a step. With just these two arguments, each sequence draws from its row of logits.

        A beam search takes a row for each of its live beams. The results have room for whatever the
        rows' settings ask for.

        Each change and row succeeds or fails alone. The first failure is raised, with the step's
        `results` attached, unless `check` is off.
        """
        step = _native.Step(logits=logits, sequences=sequences, **parts)
        results = Results(step)
        if self._handle.run(step) and check:
            results.check()
        return results

    def submit(
        self,
        logits: Logits | None = None,
        sequences: PerRow | None = None,
        **parts: Unpack[StepParts],
    ) -> Pending:
        """Queues a step, to run after those before it. At most 64 may be in flight."""
        step = _native.Step(logits=logits, sequences=sequences, **parts)
        self._handle.submit(step)
        return Pending(self, step)

    def reserve(
        self,
        rows: int,
        vocab_size: int,
        *,
        drafts: int = 0,
        top_logprobs: int = 0,
        overlay_capacity: int = 0,
        host_logits: bool = False,
        host_masks: bool = False,
    ) -> None:
        """Makes room, so that no step of up to this shape allocates device or pinned memory.

        The counts are the most in one row; `overlay_capacity` counts its biased, penalised, banned
        or allowed tokens. The flags say which inputs come in host memory. Embedded samplers only.
        """
        self._handle.reserve(
            rows, vocab_size, drafts, top_logprobs, overlay_capacity, host_logits, host_masks
        )

    def capture(
        self,
        logits: Tensor | None = None,
        sequences: PerRow | None = None,
        *,
        overlay_capacity: int = 0,
        **parts: Unpack[StepParts],
    ) -> None:
        """Enqueues, on a stream that is being captured, the work of running a prepared step.

        It draws nothing, and calls `reserve` for this step's shape. The tensors are kept, and the
        graph can be launched, until the sampler is closed.
        """
        step = _native.Step(logits=logits, sequences=sequences, **parts)
        self._handle.capture(step, overlay_capacity)

    def prepare(
        self,
        logits: Tensor | None = None,
        sequences: PerRow | None = None,
        **parts: Unpack[StepParts],
    ) -> Pending:
        """As `submit`, but the step runs in the next launch of a captured graph."""
        step = _native.Step(logits=logits, sequences=sequences, **parts)
        self._handle.prepare(step)
        return Pending(self, step)

    def compact(
        self,
        logits: Logits,
        count: int,
        *,
        vocab_size: int | None = None,
        cuda_stream: int | None = None,
    ) -> Sparse:
        """Each row's best `count` tokens, to send in its place. Embedded samplers only.

        The rows are partial: each gives its whole row's token, or fails with `NeedsWholeRowError`.
        """
        step = _native.Step(logits=logits, vocab_size=vocab_size, cuda_stream=cuda_stream)
        width, id_bytes, logit_bytes, count_bytes, sum_bytes, flags = self._handle.compact(
            step, count
        )
        partial = np.frombuffer(flags, np.bool_)
        ids = np.frombuffer(id_bytes, np.int32).reshape(-1, width)
        best = np.frombuffer(logit_bytes, np.float32).reshape(-1, width)
        counts, sums = np.frombuffer(count_bytes, np.uint32), np.frombuffer(sum_bytes, np.float64)
        if (counts == width).all():
            return Sparse(ids.view(PartialIds) if partial.any() else ids, best, sums, partial)
        marked = [
            row.view(PartialIds) if cut else row for row, cut in zip(ids, partial, strict=True)
        ]
        return Sparse(
            [row[:length] for row, length in zip(marked, counts, strict=True)],
            [row[:length] for row, length in zip(best, counts, strict=True)],
            sums,
            partial,
        )

    def digest_slice(
        self,
        logits: Logits,
        sequences: PerRow | None = None,
        *,
        begin: int,
        **parts: Unpack[StepParts],
    ) -> Exchange:
        """Starts a step of draws whose `logits` are those of the tokens from `begin` on.

        `vocab_size` is the whole vocabulary's, and columns past it are padding.
        """
        return Exchange(
            self._handle, _native.Step(begin, logits=logits, sequences=sequences, **parts)
        )

    def step_sharded(
        self,
        logits: Logits,
        sequences: PerRow | None = None,
        *,
        begin: int,
        all_gather: Callable[[NDArray[np.uint8]], Digests],
        check: bool = True,
        **parts: Unpack[StepParts],
    ) -> Results:
        """`digest_slice`, and its exchanges by `all_gather`. All shards get equal results."""
        step = _native.Step(begin, logits=logits, sequences=sequences, **parts)
        try:
            exchange = Exchange(self._handle, step)
            while exchange.digest is not None:
                exchange.merge(all_gather(exchange.digest))
        except BaseException:
            # Python runs no signal handler before this call, so a second Ctrl-C cannot skip it.
            self._handle.merge(step, None)
            raise
        return exchange.finish(check=check)

    def speculate(
        self,
        sequence: Add,
        target: Model,
        drafter: Model | Proposer,
        *,
        on_token: Callable[[Emitted], object] | None = None,
        max_drafts: int = 4,
        draft_cost: float = 0,
        constraint: Constraint | None = None,
    ) -> Speculation:
        """Adds a sequence, decodes until it ends or `on_token` returns True, and drops it.

        With no `rule` set, a drafter that has logits is verified by `block`. Given `draft_cost`,
        a draft's cost as a fraction of a target call, each round drafts as many as should pay.
        A `constraint`, such as a grammar, masks the drafter and the target alike.
        """
        return run_loop(
            self._handle, sequence, target, drafter, on_token, max_drafts, draft_cost, constraint
        )

    def host_buffer(self, shape: Sequence[int], dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """An array that the "shm" and "cuda" transports share with the server, with no copy.

        While it or a view of it lives, a closed sampler keeps its connection.
        """
        buffer = self._handle.create_buffer(math.prod(shape) * np.dtype(dtype).itemsize, False)
        return np.frombuffer(memoryview(buffer), dtype).reshape(shape)

    def device_buffer(self, size: int) -> DeviceBuffer:
        """Likewise `size` bytes on the GPU, for the "cuda" transport."""
        return DeviceBuffer(self._handle.create_buffer(size, True), size)

    def put_trie(self, name: str, trie: Trie) -> None:
        """Names a trie, for all of a server's clients. Running sequences keep the one they have."""
        self._handle.put_trie(name, trie._trie)

    def drop_trie(self, name: str) -> None:
        self._handle.drop_trie(name)

    def list_tries(self) -> TrieListing:
        entries, used, limit = self._handle.list_tries()
        return TrieListing({name: TrieInfo(*info) for name, info in entries}, used, limit)

    def put_filter(self, name: str, filter: Filter) -> None:
        """As `put_trie`. Filters share the tries' names and their limit on memory."""
        self._handle.put_filter(name, filter._filter)

    def drop_filter(self, name: str) -> None:
        self._handle.drop_filter(name)

    def list_filters(self) -> dict[str, FilterInfo]:
        return {name: FilterInfo(*info) for name, info in self._handle.list_filters()}

    def transition(
        self,
        trie: str,
        nodes: Integers,
        *,
        width: int | None = None,
        vocab_size: int = 0,
        packed: bool = False,
    ) -> Transition:
        """`Trie.transition`, on the trie of this name or hash."""
        run = functools.partial(self._handle.transition, trie)
        return follow_nodes(run, nodes, width, vocab_size, packed)


@functools.cache
def _open_shared(gpu: int | None) -> Sampler:
    return Sampler() if gpu is None else Sampler(backend="cuda", device=gpu)


os.register_at_fork(after_in_child=_open_shared.cache_clear)


def shared_sampler(logits: Any) -> Sampler:
    """The embedded sampler that the process shares for logits that are where these are."""
    if isinstance(logits, np.ndarray) or not hasattr(logits, "__dlpack_device__"):
        return _open_shared(None)
    kind, number = logits.__dlpack_device__()
    return _open_shared(number if kind in _DLPACK_CUDA else None)


def sample(
    logits: Logits, states: _States = None, *, masks: Tensor | None = None, **settings: Any
) -> NDArray[np.int32]:
    """`Sampler.sample`, on an embedded sampler that the process shares, where the logits are."""
    return shared_sampler(logits).sample(logits, states, masks=masks, **settings)
