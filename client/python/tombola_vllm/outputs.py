"""Puts a step's results in the form that vLLM's runner takes, without reading them on the host."""

from typing import Any, NamedTuple

import numpy as np
import torch
from vllm.v1.outputs import LogprobsTensors
from vllm.v1.worker.gpu.sample.output import SamplerOutput, SamplingMaskTensors

from tombola import Results


class Reports(NamedTuple):
    """For each slot of each row, in order. An unused top entry holds -1 and -inf."""

    logprobs: torch.Tensor
    ranks: torch.Tensor
    top_tokens: torch.Tensor
    top_logprobs: torch.Tensor


class Drawn(NamedTuple):
    """Each row's slots for tokens, and how many of them it filled."""

    tokens: torch.Tensor
    counts: torch.Tensor
    reports: Reports | None
    #: Whether a top entry may be unused. The host cannot tell for results on a device.
    has_gaps: bool = True

    def as_parts(self) -> dict[str, Any]:
        """Makes these a step's device results."""
        named = {"tokens": self.tokens, "token_counts": self.counts}
        named |= self.reports._asdict() if self.reports else {}
        return {"pad_token": -1} | {f"device_{k}": v for k, v in named.items() if v.numel()}


def allocate(rows: int, stride: int, top: int, device: torch.device) -> Drawn:
    """New tensors for each step, since vLLM copies from the last step's while the next one runs."""

    def empty(dtype: torch.dtype, *shape: int) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=device)

    slots, reports = rows * stride, None
    if top >= 0:
        reports = Reports(
            *(empty(torch.float32, slots), empty(torch.int32, slots)),
            *(empty(torch.int64, slots, top), empty(torch.float32, slots, top)),
        )
    return Drawn(empty(torch.int64, rows, stride), empty(torch.int32, rows), reports)


def from_host(results: Results, top: int, device: torch.device) -> Drawn:
    arrays: list[Any] = [results.tokens.astype(np.int64), results.token_counts.view(np.int32)]
    if top >= 0:
        shape = (arrays[0].size, top)
        arrays += [results.logprobs.ravel(), results.ranks.ravel().view(np.int32)]
        arrays += [
            results.top_tokens.reshape(shape).astype(np.int64),
            results.top_logprobs.reshape(shape),
        ]
    tensors = list(map(torch.from_numpy, arrays))
    if device.type != "cpu":
        tensors = [tensor.to(device) for tensor in tensors]
    if top < 0:
        return Drawn(tensors[0], tensors[1], None)
    has_gaps = bool(results.top_counts.min() < top)
    return Drawn(tensors[0], tensors[1], Reports(*tensors[2:]), has_gaps)


def _without_gaps(top_tokens: torch.Tensor) -> torch.Tensor:
    """vLLM lists k distinct tokens even if fewer have a probability, so low ids fill the gaps."""
    slots, k = top_tokens.shape
    is_gap = top_tokens < 0
    is_listed = top_tokens.new_zeros((slots, k + 1), dtype=torch.int8)
    is_listed.scatter_(1, top_tokens.masked_fill(is_gap, k).clamp_(max=k), 1)
    # The gaps come last, and so do the ids that are not listed.
    return torch.where(is_gap, is_listed[:, :k].argsort(dim=1, descending=True), top_tokens)


def _logprobs(drawn: Drawn, reports: Reports, count: int, logits: Any, batch: Any) -> Any:
    """The drawn token and then the top `count`, with their logits in place of logprobs if given."""
    rows, stride = drawn.tokens.shape
    top = reports.top_tokens[:, :count]
    tokens = torch.cat((drawn.tokens.view(-1, 1), _without_gaps(top) if drawn.has_gaps else top), 1)
    values = torch.cat((reports.logprobs[:, None], reports.top_logprobs[:, :count]), 1)
    if logits is not None:
        offsets = torch.arange(stride, device=logits.device)
        read = (batch.cu_num_logits[:-1, None] + offsets).clamp_(max=len(logits) - 1).view(-1, 1)
        values = torch.where(values == -torch.inf, values, logits[read, tokens].float())
    starts = None if stride == 1 else list(range(0, (rows + 1) * stride, stride))
    return LogprobsTensors(tokens, values, reports.ranks.long(), starts)


def _sampling_mask(top_tokens: torch.Tensor, vocab_size: int, stride: int) -> Any:
    """The kept set is the tokens that have a processed logprob. vLLM lists it by id."""
    is_kept = top_tokens >= 0
    kept = torch.where(is_kept, top_tokens, vocab_size).int().sort(dim=1).values
    no_bits = kept.new_empty((len(kept), 0), dtype=torch.uint8)
    return SamplingMaskTensors(kept, no_bits, is_kept.sum(1, dtype=torch.int32), vocab_size, stride)


def for_runner(
    drawn: Drawn, rejected: torch.Tensor, logits: torch.Tensor, batch: Any, count: int, runner: Any
) -> Any:
    """The SamplerOutput, with the top `count` logprobs for each token; -1 is no logprobs."""
    output = SamplerOutput(drawn.tokens, None, None, drawn.counts, rejected)
    stock, reports = runner.sampler, drawn.reports
    if stock.compute_nans:
        output.num_nans = logits.isnan().sum(1, dtype=torch.int32)
    if reports and count >= 0:
        raw = logits if stock.logprobs_mode == "raw_logits" else None
        output.logprobs_tensors = _logprobs(drawn, reports, count, raw, batch)
    if reports and stock.return_sampling_mask:
        stride = drawn.tokens.shape[1]
        output.sampling_mask_tensors = _sampling_mask(reports.top_tokens, logits.shape[1], stride)
    return output
