"""A real engine, with ways to look at its steps."""

import contextlib
from unittest import mock

from vllm import LLM, SamplingParams
from vllm.distributed import cleanup_dist_env_and_memory
from vllm.platforms.cpu import CpuPlatform

ARGUMENTS = {
    "dtype": "float32",
    "enforce_eager": True,
    "max_model_len": 128,
    "max_num_seqs": 16,
    # Longer prompts are read in chunks, beside requests that are already decoding.
    "max_num_batched_tokens": 64,
    "kv_cache_memory_bytes": 1 << 24,
    "max_logprobs": -1,
    "generation_config": "vllm",
    "seed": 0,
    # A model with random weights would write spaces for ever.
    "structured_outputs_config": {"backend": "xgrammar", "disable_any_whitespace": True},
}


def keep_asynchronous(config, configure=CpuPlatform.check_and_update_config):
    """vLLM schedules asynchronously on a GPU, and turns that off on a CPU."""
    configure(config)
    config.scheduler_config.async_scheduling = True


class Engine:
    def __init__(self, model, on_device, **arguments):
        with contextlib.ExitStack() as stack:
            if on_device:
                from device import DeviceSampler

                stack.enter_context(mock.patch("tombola_vllm.startup.open_sampler", DeviceSampler))
                stack.enter_context(
                    mock.patch.object(
                        CpuPlatform, "check_and_update_config", staticmethod(keep_asynchronous)
                    )
                )
            self.llm = LLM(model, **ARGUMENTS | arguments)
        self.core = self.llm.llm_engine.engine_core.engine_core
        self.runner = self.core.model_executor.driver_worker.worker.model_runner
        self.plugin = self.runner.tombola
        assert (self.plugin.handle.backend == "cuda") == on_device
        assert (type(self.core.scheduler).__name__ == "AsyncScheduler") == on_device

    def close(self):
        self.plugin.handle.close()
        self.llm.llm_engine.engine_core.shutdown()
        cleanup_dist_env_and_memory()

    def generate(self, *requests):
        """Runs (prompt, fields of SamplingParams) pairs as one batch; gives the completions."""
        # A step that raised leaves requests that never end.
        assert not self.llm.llm_engine.has_unfinished_requests(), "an earlier test broke the engine"
        prompts = [prompt for prompt, _ in requests]
        params = [SamplingParams(**fields) for _, fields in requests]
        results = self.llm.generate(prompts, params, use_tqdm=False)
        return [completion for result in results for completion in result.outputs]

    def tokens(self, *requests):
        return [list(completion.token_ids) for completion in self.generate(*requests)]

    def around_draws(self, wrapper):
        """While this is entered, each step calls wrapper(draw, logits, batch, grammar)."""
        draw = self.plugin.draw
        return mock.patch.object(self.plugin, "draw", lambda *inputs: wrapper(draw, *inputs))

    def without_plugin(self):
        return mock.patch.object(
            self.runner, "sample", type(self.runner).sample.__get__(self.runner)
        )

    @contextlib.contextmanager
    def logprobs_mode(self, mode, return_sampling_mask=False):
        """As if the engine had been started so, which saves starting another."""
        values = {"logprobs_mode": mode, "return_sampling_mask": return_sampling_mask}
        with (
            mock.patch.multiple(self.runner.model_config, **values),
            mock.patch.multiple(self.runner.sampler, **values),
            mock.patch.object(self.core.scheduler, "return_sampling_mask", return_sampling_mask),
        ):
            yield
