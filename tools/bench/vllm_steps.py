"""Times vLLM's decode steps with its own sampler and with the plugin, by turns in one engine.

The sampler's time runs from when the logits are ready until the runner has its tokens and logprobs.
So it includes applying a grammar's mask, but not computing one, which the scheduler does.
"""

import itertools
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from vllm import LLM, SamplingParams
from vllm.sampling_params import StructuredOutputsParams

from tables import against, line, table

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Without these instructions bf16 is emulated, and a slow model would flatter any sampler's share.
DTYPE = "bfloat16" if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else "float32"
BATCHES = (1, 16, 64)
STEPS, TURNS = 8, 3
TOPICS = ("rivers", "trains", "a fox", "the moon", "bread", "chess", "winter", "robots")
STORY = {
    "type": "object",
    "properties": {"story": {"type": "string", "minLength": 200}},
    "required": ["story"],
}
PENALTIES = {"repetition_penalty": 1.1, "frequency_penalty": 0.2, "presence_penalty": 0.2}
CASES: dict[str, dict[str, Any]] = {
    "Top-p 0.9": {"top_p": 0.9},
    "With three penalties": {"top_p": 0.9, **PENALTIES},
    "With top-5 logprobs": {"top_p": 0.9, "logprobs": 5},
    "With a JSON schema": {"top_p": 0.9, "structured_outputs": StructuredOutputsParams(json=STORY)},
    "Greedy": {"temperature": 0},
}


class Engine:
    def __init__(self) -> None:
        self._engine = LLM(
            MODEL,
            dtype=DTYPE,
            enforce_eager=True,
            max_model_len=128,
            max_num_seqs=max(BATCHES),
            kv_cache_memory_bytes=1 << 30,
            generation_config="vllm",
            use_tqdm_on_load=False,
        ).llm_engine
        runner = self._engine.engine_core.engine_core.model_executor.driver_worker.model_runner
        self._runner, self._ids = runner, itertools.count()
        self.stock, self.ours = type(runner).sample.__get__(runner), runner.sample
        self._logits_ready = 0.0
        compute_logits = runner.model.compute_logits

        def note_when_ready(hidden_states: Any) -> Any:
            logits = compute_logits(hidden_states)
            self._logits_ready = time.perf_counter()
            return logits

        runner.model.compute_logits = note_when_ready

    def time_steps(self, sample: Any, batch: int, fields: Any) -> list[tuple[float, float]]:
        """The seconds of each step in which all the requests decode, and of its sampler."""
        sampling = [0.0]

        def timed(hidden_states: Any, inputs: Any, grammar: Any) -> Any:
            output = sample(hidden_states, inputs, grammar)
            spent = time.perf_counter() - self._logits_ready
            sampling[0] = spent if inputs.num_reqs == batch and not inputs.has_prefill else 0.0
            return output

        self._runner.sample = timed
        times: list[tuple[float, float]] = []
        ids = [str(next(self._ids)) for _ in range(batch)]
        for index, request_id in enumerate(ids):
            params = SamplingParams(max_tokens=100, ignore_eos=True, seed=index, **fields)
            self._engine.add_request(request_id, f"A story about {TOPICS[index % 8]}:", params)
        # The first of those steps is left out, as the batch is new to it.
        while len(times) <= STEPS:
            if not self._engine.has_unfinished_requests():
                raise RuntimeError("the requests ended before they were timed")
            sampling[0], start = 0.0, time.perf_counter()
            self._engine.step()
            if sampling[0]:
                times.append((time.perf_counter() - start, sampling[0]))
        self._engine.abort_request(ids)
        self._engine.step()
        return times[1:]


def main() -> None:
    engine = Engine()
    columns = ("Settings", "Batch", "vLLM's sampler, ms", "Share, %", "Tombola, ms", "Share, %")
    table(f"vLLM with {MODEL} in {DTYPE}", (*columns, "vLLM, tokens/s", "With Tombola", "Gain"))
    for (name, fields), batch in itertools.product(CASES.items(), BATCHES):
        if sys.argv[1:] and name not in sys.argv[1:]:
            continue
        # torch compiles parts of vLLM's sampler when it first runs them, which medians leave out.
        turns = [
            [engine.time_steps(sample, batch, fields) for sample in (engine.stock, engine.ours)]
            for _ in range(TURNS)
        ]
        (step, sampler), (our_step, ours) = np.median(turns, axis=(0, 2)) * 1e3
        share = 100 * ours / our_step
        line(
            *(name, batch, f"{sampler:.2f}", f"{100 * sampler / step:.1f}"),
            against(ours, batch > 1 or ours < 0.1 or fields is not CASES["Top-p 0.9"], 3),
            against(share, batch < max(BATCHES) or share < 1),
            *(f"{1e3 * batch / step:.0f}", f"{1e3 * batch / our_step:.0f}"),
            f"{step / our_step:.2f} x",
        )
    print(
        "\nThis vLLM is built without oneDNN and triton-cpu. So its sampler draws with a scalar"
        "\nkernel, and its model may be slower than in the official build."
    )


if __name__ == "__main__":
    main()
