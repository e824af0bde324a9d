"""What only the GPU runner has: speculation, custom logits processors, and tensors on a device."""

from unittest import mock

import pytest
import torch
from vllm.v1.worker.gpu.sample.logits_processor.interface import LogitsProcessor
from vllm.v1.worker.gpu.warmup import warmup_kernels

from oracle import compare, random_request
from test_engine import MODES, SEEDED, ids
from tombola import Settings

NGRAMS = {
    "method": "ngram_gpu",
    "num_speculative_tokens": 3,
    "prompt_lookup_min": 1,
    "prompt_lookup_max": 3,
}
# Its text repeats itself, so some of the drafts are right.
REPETITIVE = (
    ids(5, 5, 6, 5, 5, 5),
    SEEDED | {"logit_bias": {5: 30, 6: 27}, "frequency_penalty": 0.2, "max_tokens": 16},
)


class OnlyNine(LogitsProcessor):
    def __init__(self, *_):
        self._slots = {}

    def add_request(self, slot, params):
        self._slots[slot] = "only_nine" in (params.extra_args or {})
        return self._slots[slot]

    def apply(self, logits, context):
        for row, slot in enumerate(context.expanded_idx_mapping.tolist()):
            logits[row, 9] += 1000 * self._slots.get(slot, False)
        return logits


class NoReads(torch.overrides.TorchFunctionMode):
    """Fails on whatever would make the host wait for a GPU."""

    def __init__(self, host_tensor):
        super().__init__()
        self._host_tensor = host_tensor

    def __torch_function__(self, function, _, arguments=(), keywords=None):
        reads = "item tolist numpy cpu nonzero __bool__ __int__ __index__ __array__ masked_select"
        if function.__name__ in reads.split():
            assert arguments[0] is self._host_tensor, function.__name__
        if function.__name__ in ("__getitem__", "__setitem__"):
            assert getattr(arguments[1], "dtype", None) != torch.bool
        return function(*arguments, **keywords or {})


@pytest.fixture(scope="module")
def plain_tokens(start):
    with start(on_device=False) as engine:
        return engine.tokens(REPETITIVE)


@pytest.fixture(scope="module", params=[True, False], ids=["on_device", "on_host"])
def engine(start, plain_tokens, request):
    with start(request.param, speculative_config=NGRAMS, logits_processors=[OnlyNine]) as engine:
        yield engine


def test_a_seed_gives_the_same_tokens_with_speculation(engine, plain_tokens):
    seen, (alone,) = compare(engine, [REPETITIVE])
    assert [list(alone.token_ids)] == plain_tokens
    assert min(seen["accepted"], seen["rejected"]) > 0
    assert engine.tokens(random_request(0), REPETITIVE, random_request(1))[1:2] == plain_tokens


@pytest.mark.parametrize("mode", MODES[:3])
def test_rounds_have_vllms_kept_sets_and_logprobs(engine, mode):
    requests = [random_request(f"round {mode} {i}") for i in range(8)]
    requests.append((REPETITIVE[0], REPETITIVE[1] | {"logprob_token_ids": [5, 9], "max_tokens": 6}))
    has_mask = mode == "processed_logprobs"
    for _, fields in requests * has_mask:
        fields |= {"temperature": 0.8, "top_k": 10}
    with engine.logprobs_mode(mode, return_sampling_mask=has_mask):
        seen, _ = compare(engine, requests)
    assert min(seen["accepted"], seen["rejected"], seen["logprobs"]) > 0, seen
    assert seen["masks"] == seen["tokens"] * has_mask


def test_a_round_that_fails_ends_its_request_alone(engine, plain_tokens):
    doomed = {"allowed_token_ids": [5, 6], "extra_args": {"no_repeat_ngram": 2}, "logprobs": 1}
    failed, good = engine.generate((REPETITIVE[0], doomed), REPETITIVE)
    assert failed.finish_reason == "error" and set(failed.token_ids) <= {5, 6}
    assert [list(good.token_ids)] == plain_tokens


def test_a_custom_logits_processor_has_the_requests_that_it_claims(engine, plain_tokens):
    claimed, other, mixed = engine.generate(
        ("A", {"extra_args": {"only_nine": 1}, "max_tokens": 4}),
        REPETITIVE,
        ("A", {"extra_args": {"only_nine": 1, "no_repeat_ngram": 2}}),
    )
    assert [list(claimed.token_ids), list(other.token_ids)] == [[9] * 4, *plain_tokens]
    assert mixed.finish_reason == "error" and "no_repeat_ngram" in mixed.stop_reason


@pytest.mark.parametrize("engine", [True], indirect=True, ids=["on_device"])
@pytest.mark.parametrize("mode", ["raw_logits", "processed_logprobs"])
def test_the_plugin_reads_no_tensor_on_the_host(engine, mode):
    def watched(draw, logits, batch, grammar):
        with NoReads(batch.seq_lens_cpu_upper_bound):
            return draw(logits, batch, grammar)

    fields = REPETITIVE[1] | {"logprobs": 2, "top_k": 5, "max_tokens": 6}
    with engine.logprobs_mode(mode, mode == "processed_logprobs"), engine.around_draws(watched):
        engine.generate((REPETITIVE[0], fields), (ids(*[7] * 70), fields))


@pytest.mark.parametrize("engine", [True], indirect=True, ids=["on_device"])
def test_the_warm_up_that_a_gpu_starts_with_leaves_it_working(engine, plain_tokens):
    worker, before = engine.core.model_executor.driver_worker.worker, engine.plugin.last_step
    warmup_kernels(engine.runner, worker.execute_model, worker.sample_tokens)
    assert engine.plugin.last_step is not before and not engine.plugin.last_step.endings()
    assert engine.tokens(REPETITIVE) == plain_tokens


@pytest.mark.parametrize("method", ["standard", "block"])
def test_a_drafter_that_samples_from_the_target_itself_is_always_accepted(start, model, method):
    """That holds only if each draft is judged by its own q. `match` would accept few."""
    speculation = {
        "method": "draft_model",
        "model": model,
        "num_speculative_tokens": 2,
        "draft_sample_method": "probabilistic",
        "rejection_sample_method": method,
    }
    with start(speculative_config=speculation) as engine:
        fields = {"max_tokens": 10, "ignore_eos": True}
        seen, _ = compare(engine, [("A", fields | {"temperature": t}) for t in (0, 0.7, 1.5)])
        assert seen["accepted"] >= 18 and not seen["rejected"], seen
        # The drafter knows nothing of a bias.
        with mock.patch("tombola_vllm.params.Settings", wraps=Settings) as made:
            seen, _ = compare(engine, [("A", fields | {"logit_bias": {5: 8}, "seed": 1})])
    assert seen["rejected"] and made.call_args.kwargs["rule"] == "token", seen
