"""Runs vLLM's own sampler on the requests that are left to it, and on no others."""

import dataclasses
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import pad
from vllm.utils import torch_utils


def _upload(values: NDArray[Any], like: torch.Tensor, dtype: torch.dtype = torch.int64) -> Any:
    return torch_utils.async_tensor_h2d(values, device=like.device, dtype=dtype)


def _spans(starts: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
    """The `count` indices from each start on, one span after another."""
    spans: NDArray[Any] = np.repeat(starts - counts.cumsum() + counts, counts)
    return spans + np.arange(len(spans))


def _sample(rows: NDArray[np.intp], runner: Any, logits: Any, batch: Any, parts: Any) -> Any:
    """Makes a batch of these rows, with the fields that vLLM's samplers read, and samples it."""
    counts = np.diff(batch.cu_num_logits_np)[rows]
    starts = np.concatenate(([0], counts.cumsum())).astype(np.int32)
    by_row = _upload(rows, logits)
    by_logit = _upload(_spans(batch.cu_num_logits_np[rows], counts), logits)
    part = dataclasses.replace(
        batch,
        req_ids=np.array(batch.req_ids, object)[rows].tolist(),
        num_reqs=len(rows),
        idx_mapping=batch.idx_mapping[by_row],
        idx_mapping_np=batch.idx_mapping_np[rows],
        seq_lens=batch.seq_lens[by_row],
        seq_lens_cpu_upper_bound=batch.seq_lens_cpu_upper_bound[rows],
        cu_num_logits=_upload(starts, logits, torch.int32),
        cu_num_logits_np=starts,
        logits_indices=batch.logits_indices[by_logit],
        expanded_idx_mapping=batch.expanded_idx_mapping[by_logit],
        expanded_local_pos=batch.expanded_local_pos[by_logit],
    )
    logits = logits[by_logit]
    if "masks" in parts:
        firsts = parts["mask_rows"][rows]
        masked_ids, firsts = np.array(part.req_ids, object)[firsts >= 0], firsts[firsts >= 0]
        masks = parts["masks"][_spans(firsts, np.full_like(firsts, runner.decode_query_len))]
        runner.structured_outputs_worker.apply_grammar_bitmask(
            logits, part, masked_ids.tolist(), masks
        )
    if parts["token_stride"] == 1:
        return runner.sampler(logits, part)
    return runner.rejection_sampler(logits, part, runner.speculator.draft_logits)


def _put(ours: Any, index: torch.Tensor, theirs: Any, padding: float = 0) -> Any:
    """`ours` with the rows of `theirs` at `index`. The narrower of two matrices is padded."""
    if ours.dim() == 2:
        width = max(ours.shape[1], theirs.shape[1])
        ours, theirs = (
            pad(each, (0, width - each.shape[1]), value=padding) for each in (ours, theirs)
        )
    return ours.index_copy(0, index, theirs.to(ours.dtype))


def fill_in(
    output: Any, rows: NDArray[np.intp], runner: Any, logits: Any, batch: Any, parts: Any
) -> None:
    """Replaces these rows of a SamplerOutput. `parts` are those of Tombola's step."""
    theirs, stride = _sample(rows, runner, logits, batch, parts), parts["token_stride"]
    by_row = _upload(rows, logits)
    for name in ("sampled_token_ids", "num_sampled", "num_rejected"):
        setattr(output, name, _put(getattr(output, name), by_row, getattr(theirs, name)))
    if (logprobs := theirs.logprobs_tensors) is not None:
        slots = _upload(_spans(rows * stride, np.diff(batch.cu_num_logits_np)[rows]), logits)
        ours = output.logprobs_tensors
        output.logprobs_tensors = ours._replace(
            logprob_token_ids=_put(ours.logprob_token_ids, slots, logprobs.logprob_token_ids),
            logprobs=_put(ours.logprobs, slots, logprobs.logprobs, -torch.inf),
            selected_token_ranks=_put(
                ours.selected_token_ranks, slots, logprobs.selected_token_ranks
            ),
        )
    if (mask := theirs.sampling_mask_tensors) is not None:
        slots = _upload(_spans(rows * stride, np.full_like(rows, stride)), logits)
        ours = output.sampling_mask_tensors
        # vLLM reads a row's bits when its count is above the width of the ids, which may grow here.
        counts = mask.counts.masked_fill(mask.counts > mask.token_ids.shape[1], mask.vocab_size + 1)
        output.sampling_mask_tensors = ours._replace(
            token_ids=_put(ours.token_ids, slots, mask.token_ids),
            packed_mask=_put(ours.packed_mask, slots, mask.packed_mask),
            counts=_put(ours.counts, slots, counts),
        )
