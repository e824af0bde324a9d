"""Where the plugin enters vLLM, which has no registry of samplers.

The front end refuses bad requests, the model runner samples, and the scheduler ends the requests
whose rows gave no token. Each may be in a process of its own.
"""

import functools
from collections.abc import Callable
from typing import Any

from vllm.exceptions import VLLMValidationError
from vllm.logger import init_logger
from vllm.outputs import RequestError
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.engine import EngineCoreOutput, EngineCoreOutputs
from vllm.v1.engine.input_processor import InputProcessor
from vllm.v1.outputs import AsyncModelRunnerOutput
from vllm.v1.request import RequestStatus
from vllm.v1.worker.worker_base import WorkerWrapperBase

from tombola import Status

from . import params, startup

_logger = init_logger("vllm.tombola")
_Original = Callable[..., Any]


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Sends calls of a class's or an object's method to `wrapper`, with the method put first."""
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(lambda *a, **k: wrapper(original, *a, **k)))


@functools.cache
def install() -> None:
    _wrap(InputProcessor, "_validate_params", _validate_params)
    _wrap(WorkerWrapperBase, "init_device", _init_device)
    _wrap(Scheduler, "update_from_output", _update_from_output)


def _validate_params(original: _Original, processor: Any, request: Any, *rest: Any) -> Any:
    result = original(processor, request, *rest)
    if hasattr(request, "extra_args"):
        try:
            if reason := params.reason_to_leave(request, processor.vllm_config):
                params.refuse_extras(request, reason)
            else:
                params.settings_for(request, processor.vllm_config)
        except (ValueError, TypeError) as error:
            raise VLLMValidationError(str(error)) from None
    return result


def _init_device(original: _Original, wrapper: Any) -> None:
    startup.check_engine(wrapper.vllm_config)
    original(wrapper)
    runner = wrapper.worker.model_runner

    def load_model(original: _Original, *arguments: Any, **keywords: Any) -> None:
        original(*arguments, **keywords)
        # A pooling model has no sampler, and nor has any but the last stage of a pipeline.
        if runner.sampler is not None:
            _take_over(runner)

    _wrap(runner, "load_model", load_model)


def _take_over(runner: Any) -> None:
    """vLLM's sampler stays in place, since the runner and the drafter read its state."""
    # On a CPU, the worker has to patch torch before the modules that this needs are imported.
    from .sampler import RunnerSampler

    startup.check_sampler(runner.sampler)
    sampler = runner.tombola = RunnerSampler(runner, startup.open_sampler(runner.device))

    def add_requests(original: _Original, scheduled: Any) -> None:
        original(scheduled)
        for request in scheduled.scheduled_new_reqs:
            sampler.add(request)

    def remove_request(original: _Original, request_id: str) -> Any:
        if (slot := original(request_id)) is not None:
            sampler.remove(slot)
        return slot

    def claim(original: _Original, slot: int, request: Any) -> Any:
        if changes_logits := original(slot, request):
            sampler.claimed_slots.add(slot)
        return changes_logits

    def sample_tokens(original: _Original, *arguments: Any) -> Any:
        before, output = sampler.last_step, original(*arguments)
        if sampler.last_step is before:
            return output
        deferred = _WithEndings(output, sampler.last_step)
        return deferred if isinstance(output, AsyncModelRunnerOutput) else deferred.get_output()

    _wrap(runner, "add_requests", add_requests)
    _wrap(runner.req_states, "remove_request", remove_request)
    _wrap(runner, "sample_tokens", sample_tokens)
    # vLLM's own three come first.
    for processor in runner.sampler.logits_processors[3:]:
        _wrap(processor, "add_request", claim)
    runner.sample = sampler.sample
    _logger.info("Sampling with Tombola (back end: %s)", sampler.handle.backend)


class _RequestIds(list[str]):
    """A ModelRunnerOutput has no room for another field, so its list of ids carries ours."""

    endings: dict[str, tuple[int, str]]


class _WithEndings(AsyncModelRunnerOutput):  # type: ignore[misc]
    """A runner's output, which takes to the scheduler the requests that its step has ended."""

    def __init__(self, output: Any, step: Any) -> None:
        self._output, self._step = output, step

    def get_output(self) -> Any:
        output = self._output
        if isinstance(output, AsyncModelRunnerOutput):
            output = output.get_output()
        if endings := self._step.endings():
            output.req_ids = _RequestIds(output.req_ids)
            output.req_ids.endings = endings
        return output

    def get_kv_connector_output(self) -> Any:
        return self._output.get_kv_connector_output()


def _update_from_output(original: _Original, scheduler: Any, scheduled: Any, output: Any) -> Any:
    """Ends requests before their step is read, as an abort does, and then tells their clients."""
    endings = getattr(output.req_ids, "endings", {})
    ended = [each for item in endings.items() for each in _end(scheduler, *item)]
    outputs = original(scheduler, scheduled, output)
    for client, last in ended:
        batch = outputs.setdefault(client, EngineCoreOutputs())
        batch.outputs.append(last)
        if logprobs := batch.packed_logprobs:
            logprobs.cu_num_generated_tokens.append(len(logprobs.logprobs))
    return outputs


def _end(scheduler: Any, request_id: str, ending: tuple[int, str]) -> list[tuple[int, Any]]:
    """The client and last output of the request; none if it had already ended."""
    status, message = ending
    # Of the settings that a request may have, only loop_period finishes a sequence.
    is_loop = status == Status.FINISHED
    finish = RequestStatus.FINISHED_REPETITION if is_loop else RequestStatus.FINISHED_ERROR
    code = "validation_error" if status == Status.INVALID_ARGUMENT else "sampling_error"
    requests = scheduler.finish_requests(request_id, finish)
    if requests and not is_loop:
        _logger.error("Tombola ended request %s: %s", request_id, message)
    return [
        (
            request.client_index,
            EngineCoreOutput(
                request_id=request_id,
                new_token_ids=[],
                finish_reason=request.get_finished_reason(),
                stop_reason="repetition_detected" if is_loop else message,
                events=request.take_events(),
                trace_headers=request.trace_headers,
                error=None if is_loop else RequestError(code, message),
            ),
        )
        for request in requests
    ]
