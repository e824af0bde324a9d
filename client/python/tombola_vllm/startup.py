"""What is checked and opened before the first request.

The plugin reaches into vLLM's internals, so it stops on a release or an engine configuration that
it was not written for. Carrying on with vLLM's sampler would ignore the user's choice in silence.
"""

import json
import os
import re
from typing import Any

import tombola

_RELEASES = re.compile(r"0\.36\.\d+(\.post\d+)?(\+.*)?")
_SAMPLERS = ("Sampler", "GPUWatermarkSampler", "CPUSampler", "CPUWatermarkSampler")


def _refusal(what: str) -> RuntimeError:
    return RuntimeError(f"Tombola does not support {what}. Unset TOMBOLA_VLLM for vLLM's sampler.")


def check_release() -> None:
    import vllm

    if not _RELEASES.fullmatch(vllm.__version__):
        raise _refusal(f"vLLM {vllm.__version__}; it supports vLLM 0.36.x")
    from .params import FIELDS

    if unknown := set(vllm.SamplingParams.__struct_fields__) - FIELDS:
        raise _refusal(f"a vLLM whose SamplingParams has {', '.join(sorted(unknown))}")


def check_engine(config: Any) -> None:
    from vllm.platforms import current_platform
    from vllm.v1.core.sched.scheduler import Scheduler

    if not (current_platform.is_cpu() or current_platform.is_cuda()):
        raise _refusal(f"the platform {current_platform.device_name}; it needs a CPU or CUDA")
    if not issubclass(config.scheduler_config.get_scheduler_cls(), Scheduler):
        raise _refusal("a scheduler_cls that does not derive from vLLM's Scheduler")
    if config.parallel_config.enable_batch_sharded_sampling:
        raise _refusal("enable_batch_sharded_sampling, which moves requests between ranks")
    if speculation := config.speculative_config:
        if speculation.enable_adaptive_verification:
            raise _refusal("enable_adaptive_verification, whose rows only the device knows")
        if speculation.rejection_sample_method not in ("standard", "block"):
            raise _refusal(f"rejection_sample_method {speculation.rejection_sample_method!r}")


def check_sampler(sampler: object) -> None:
    if type(sampler).__name__ not in _SAMPLERS:
        raise _refusal(f"a model with a sampler of its own ({type(sampler).__name__})")


def open_sampler(device: Any) -> tombola.Sampler:
    """The sampler that TOMBOLA_VLLM and TOMBOLA_VLLM_OPTIONS name, for a worker's torch device."""
    import torch

    address: str | None = os.environ["TOMBOLA_VLLM"]
    options: Any = {"device": device.index} if device.type == "cuda" else {}
    if address == "1":
        address = None
        # vLLM may have bound this thread to one core, and new threads would inherit that.
        threads = min(torch.get_num_threads(), len(os.sched_getaffinity(0)))
        options |= {"backend": "cuda"} if device.type == "cuda" else {"threads": threads}
    elif ":" not in str(address):
        raise ValueError(f"TOMBOLA_VLLM must be 0, 1, HOST:PORT or unix:PATH, not {address!r}")
    try:
        options |= json.loads(os.environ.get("TOMBOLA_VLLM_OPTIONS") or "{}")
    except (ValueError, TypeError) as error:
        raise ValueError(f"TOMBOLA_VLLM_OPTIONS must be a JSON object: {error}") from None
    return tombola.Sampler(address, **options)
