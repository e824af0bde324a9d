"""A pytest plugin for vLLM's own tests, which are not changed.

Starting an engine takes longer than any of them, so all that they ask for are one engine, which is
never shut down. Its model is one that the reduced build has the kernels for.
"""

import pytest
import vllm.v1.worker.cpu.shm  # noqa: F401 - it patches torch, which has to come first
from vllm import LLM


@pytest.fixture(scope="session", autouse=True)
def one_engine():
    shared = LLM(
        "distilbert/distilgpt2",
        dtype="float32",
        enforce_eager=True,
        kv_cache_memory_bytes=1 << 27,
        max_model_len=256,
        max_num_seqs=16,
        max_num_batched_tokens=64,
    )
    client = shared.llm_engine.engine_core
    plugin = client.engine_core.model_executor.driver_worker.worker.model_runner.tombola
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LLM, "__init__", lambda self, *_, **__: vars(self).update(vars(shared)))
        patch.setattr(client, "shutdown", lambda **_: None)
        patch.setattr("tests.conftest.cleanup_dist_env_and_memory", lambda: None)
        yield
    assert plugin.last_step, "the tests did not sample through Tombola"
