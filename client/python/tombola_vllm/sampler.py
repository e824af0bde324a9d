"""Takes the place of a model runner's `sample`, which chooses between its two samplers.

Each request is a sequence in Tombola, which appends what it draws just as the runner does, so no
token is ever sent back. Row i of a step is request i of the batch. A request that does not draw
here, being part way through its prompt or left to vLLM, peeks at a sequence that has already ended.
That reads no logits, and gives the row the padded results that vLLM expects of it.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

import tombola
from tombola import Add, Change, Drop, Kind, Results, Settings, Status

from . import outputs, params, stock

_IDLE = 0
# These follow from a step's inputs, so every tensor-parallel rank meets them together.
_SHARED_STATUSES = {
    Status.FINISHED,
    Status.INVALID_ARGUMENT,
    Status.BAD_LOGITS,
    Status.NOTHING_LEFT,
}
_SLOT = np.dtype(
    [
        ("sequence", np.uint64),
        ("logprobs", np.int32),
        ("top", np.int32),
        ("is_left", np.bool_),
        ("has_q", np.bool_),
    ]
)
#: By request id, the status and the message that ended it.
Endings = dict[str, tuple[int, str]]


class _Rows(NamedTuple):
    """What stays the same while the same requests go on decoding."""

    request_ids: list[str]
    sequences: NDArray[np.uint64]
    #: Whether each row draws; None if all do.
    draws: NDArray[np.bool_] | None
    #: The rows that are left to vLLM.
    left: NDArray[np.intp]
    #: The most logprobs that vLLM returns, and the most top entries to get for it; -1 is none.
    logprobs: int
    top: int
    zeros: torch.Tensor


class Step:
    """A step that may still be running on the GPU, and what its failures mean for its requests."""

    def __init__(
        self,
        wait: Callable[[], Results],
        rows: _Rows,
        changed: tuple[str | None, ...],
        refused: Endings,
        has_peers: bool,
    ) -> None:
        self._wait, self._rows, self._changed = wait, rows, changed
        self._refused, self._has_peers = refused, has_peers

    def endings(self) -> Endings:
        results = self._wait()
        if not self._changed and not np.count_nonzero(results.statuses):
            return self._refused
        statuses, errors = results.statuses, results.errors
        endings = {
            self._rows.request_ids[row]: (int(statuses[row]), str(errors.get(row, "")))
            for row in np.flatnonzero(statuses * (self._rows.sequences != _IDLE)).tolist()
        }
        for index, error in results.change_errors.items():
            if request_id := self._changed[index]:
                endings[request_id] = (int(results.change_statuses[index]), str(error))
        for status, message in endings.values():
            if self._has_peers and status not in _SHARED_STATUSES:
                # vLLM would log an exception here and go on, with ranks whose caches differ.
                raise SystemExit(f"Tombola failed on one tensor-parallel rank: {message}")
        return endings | self._refused


class RunnerSampler:
    def __init__(self, runner: Any, handle: tombola.Sampler) -> None:
        self.handle = handle
        self.last_step: Step | None = None
        #: The slots of new requests whose logits a custom logits processor changes.
        self.claimed_slots: set[int] = set()
        self._runner, self._config = runner, runner.vllm_config
        self._slots = np.zeros(runner.max_num_reqs, _SLOT)
        self._sequence_ids = itertools.count(_IDLE + 1)
        # For the next step: its changes, each add with its request, and the requests to refuse.
        self._changes: list[tuple[Change, str | None]] = [
            (Add(_IDLE, Settings(max_tokens=0)), None)
        ]
        self._refused: Endings = {}
        self._rows: _Rows | None = None
        self._masks: tuple[_Rows | None, list[str], NDArray[np.int32] | None] = (None, [], None)
        self._is_on_device = handle.backend == "cuda"
        self._has_peers = self._config.parallel_config.tensor_parallel_size > 1
        self._compute_logits = getattr(runner.model_state, "compute_sample_logits", None)

    def add(self, request: Any) -> None:
        """Starts a request that is new, or resumes one that was preempted."""
        sampling, config = request.sampling_params, self._config
        if sampling is None:
            return
        slot = self._runner.req_states.req_id_to_index[request.req_id]
        reason = params.reason_to_leave(sampling, config)
        if slot in self.claimed_slots:
            self.claimed_slots.remove(slot)
            reason = "a custom logits processor"
        logprobs, self._rows = params.logprob_count(sampling, config), None
        try:
            if reason:
                params.refuse_extras(sampling, reason)
                top = params.top_count(sampling, config)
                self._slots[slot] = (_IDLE, min(logprobs, 0), min(top, 0), True, False)
                return
            rule = self._rule_for(sampling, slot)
            seed = params.seed_for(sampling, request.prefill_token_ids[: request.prompt_len])
            settings = params.settings_for(sampling, config, seed=seed, **rule)
        except (ValueError, TypeError) as error:
            self._refused[request.req_id] = (int(Status.INVALID_ARGUMENT), str(error))
            return
        sequence = next(self._sequence_ids)
        history = params.history_for(request, settings, self._runner.vocab_size)
        self._changes.append((Add(sequence, settings, *history), request.req_id))
        self._slots[slot] = (sequence, logprobs, settings.logprobs, False, bool(rule))

    def remove(self, slot: int) -> None:
        if sequence := int(self._slots["sequence"][slot]):
            self._changes.append((Drop(sequence), None))
        self._slots[slot] = 0

    def _draft_logits(self) -> torch.Tensor | None:
        cache = getattr(getattr(self._runner, "speculator", None), "draft_logits", None)
        return None if cache is None else cache.values

    def _rule_for(self, sampling: Any, slot: int) -> dict[str, Any]:
        """`match` is exact for any drafter, and the best there is for one that is greedy.

        A drafter that samples does so at a temperature and with nothing else applied. Its noise
        depends on the position alone, so the drafts after a rejection share theirs with the next
        round's. `token` never looks at those drafts. `block` does, and so would be biased.
        """
        if self._draft_logits() is None or params.extra_settings(sampling):
            return {}
        temperature = self._runner.sampler.sampling_states.draft_temperature.np[slot]
        q = {"draft_unconstrained": True, "draft_min_p": 0, "draft_top_k": 0, "draft_top_p": 1}
        return {"rule": "token", "draft_temperature": temperature, **q} if temperature else {}

    def sample(self, hidden_states: torch.Tensor, batch: Any, grammar: Any) -> tuple[Any, Any, Any]:
        runner = self._runner
        compute_logits = self._compute_logits or runner.model.compute_logits
        logits = compute_logits(hidden_states[batch.logits_indices])
        if runner.masked_token_ids is not None:
            logits.index_fill_(-1, runner.masked_token_ids, -torch.inf)
        output = self.draw(logits, batch, grammar)
        return output, output.num_sampled, output.num_rejected

    def draw(self, logits: torch.Tensor, batch: Any, grammar: Any) -> Any:
        rows = self._rows
        if rows is None or batch.req_ids != rows.request_ids:
            rows = self._lay_out(batch)
            self._rows = None if batch.has_prefill else rows
        parts: Any = {"token_stride": 1}
        verifies = getattr(batch, "num_draft_tokens", 0) > 0
        if verifies:
            parts = self._round(batch)
        if verifies or rows.draws is not None:
            kind = Kind.VERIFY if verifies else Kind.DRAW
            parts["kinds"] = kind if rows.draws is None else np.where(rows.draws, kind, Kind.PEEK)
        if grammar is not None:
            parts["masks"] = grammar.grammar_bitmask
            parts["mask_rows"] = self._mask_rows(rows, grammar.structured_output_request_ids)
        drawn = self._run(logits, rows, parts)
        # A row that failed counts as having moved by a token. Otherwise a step that is already
        # scheduled would overwrite the cache of its last position, which other requests may share.
        rejected = (
            batch.cu_num_logits.diff() - drawn.counts.clamp(min=1) if verifies else rows.zeros
        )
        output = outputs.for_runner(drawn, rejected, logits, batch, rows.logprobs, self._runner)
        if len(rows.left):
            stock.fill_in(output, rows.left, self._runner, logits, batch, parts)
        return output

    def _lay_out(self, batch: Any) -> _Rows:
        slots = self._slots[batch.idx_mapping_np]
        has_read_prompt = (
            batch.seq_lens_cpu_upper_bound.numpy()[: len(slots)] >= batch.prefill_len_np
        )
        sequences = slots["sequence"] * has_read_prompt
        return _Rows(
            request_ids=batch.req_ids,
            sequences=sequences,
            draws=None if sequences.all() else sequences != _IDLE,
            left=np.flatnonzero(slots["is_left"]),
            logprobs=int(slots["logprobs"].max()),
            top=int(slots["top"].max()),
            zeros=torch.zeros(len(slots), dtype=torch.int32, device=self._runner.device),
        )

    def _mask_rows(self, rows: _Rows, masked_ids: list[str]) -> NDArray[np.int32] | None:
        """Where each row's masks start. A request with a grammar has one for each position."""
        if self._masks[0] is not rows or self._masks[1] != masked_ids:
            starts = dict(zip(masked_ids, itertools.count(0, self._runner.decode_query_len)))
            found = np.array([starts.get(each, -1) for each in rows.request_ids], np.int32)
            self._masks = (rows, masked_ids, found)
        return self._masks[2]

    def _round(self, batch: Any) -> dict[str, Any]:
        """The parts of a step that verifies drafts."""
        drafts = self._runner.req_states.draft_tokens[batch.idx_mapping]
        width, starts = drafts.shape[1], batch.cu_num_logits_np
        # A request that has not yet sampled has placeholders for drafts.
        limits = batch.num_draft_tokens_per_req * ~batch.is_prefilling_np
        parts = {"token_stride": width + 1, "logits_rows": starts[:-1]}
        if self._is_on_device:
            parts |= {"device_drafts": drafts, "draft_limits": limits}
        else:
            is_draft = np.arange(width) < limits[:, None]
            parts["drafts"] = np.where(is_draft, drafts.cpu().numpy(), -1)
            parts["logits_counts"] = np.where(
                self._slots["sequence"][batch.idx_mapping_np], limits + 1, 1
            )
        if (draft_logits := self._draft_logits()) is not None:
            slots = batch.idx_mapping_np
            parts["draft_logits"] = draft_logits.flatten(0, 1)
            parts["q_rows"] = np.where(self._slots["has_q"][slots], slots * width, -1)
        return parts

    def _run(self, logits: torch.Tensor, rows: _Rows, parts: Any) -> outputs.Drawn:
        changed: tuple[str | None, ...] = ()
        sent, self._changes = self._changes, []
        if sent:
            parts["changes"], changed = zip(*sent, strict=True)
        if rows.top > 0:
            parts["top_stride"] = rows.top
        if self._is_on_device:
            drawn = outputs.allocate(
                len(rows.sequences), parts["token_stride"], rows.top, logits.device
            )
            pending = self.handle.submit(logits, rows.sequences, **parts, **drawn.as_parts())
            wait: Callable[[], Results] = functools.partial(pending.wait, check=False)
        else:
            results = self.handle.step(logits, rows.sequences, check=False, **parts)
            drawn, wait = outputs.from_host(results, rows.top, logits.device), lambda: results
            if sent:
                self._recover(sent, results.change_statuses)
        before = self.last_step
        self.last_step = Step(wait, rows, changed, self._refused, self._has_peers)
        # Only one rank's output is read, yet each has to see its failures, and to wait for what it
        # submits. On a GPU, the step before is the newest that has ended.
        if ended := before if self._is_on_device else self._has_peers and self.last_step:
            ended.endings()
        self._refused = {}
        return drawn

    def _recover(self, sent: list[tuple[Change, str | None]], statuses: NDArray[np.int32]) -> None:
        """Queues again the drops, and the add of the idle sequence, that reached no server."""
        for index in np.flatnonzero(statuses == Status.UNAVAILABLE).tolist():
            change, request_id = sent[index]
            if request_id is None:
                self._changes.append((change, None))
            else:
                # The request ends, and has no sequence to drop.
                sequences = self._slots["sequence"]
                sequences[sequences == change.sequence] = _IDLE
