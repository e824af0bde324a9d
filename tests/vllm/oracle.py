"""Holds each step against vLLM's own sampler, which is made to choose the same tokens."""

import random
from collections import Counter
from unittest import mock

import pytest
import torch
from vllm.sampling_params import StructuredOutputsParams
from vllm.v1.worker.gpu.spec_decode import rejection_sampler

from tiny_model import VOCAB_SIZE

# vLLM forces a token by giving it a logit of 1e9, which a temperature then divides.
FORCED = 1e8
SCHEMA = {
    "type": "object",
    "properties": {"lucky": {"type": "boolean"}, "colour": {"enum": ["red", "green", "blue"]}},
    "required": ["lucky", "colour"],
    "additionalProperties": False,
}


def random_request(seed):
    """A prompt and its settings. Few tokens are likely, so penalties, bad words and drafts bite."""
    rng = random.Random(seed)
    likely = rng.sample(range(3, VOCAB_SIZE), 4)
    bias = {token: rng.uniform(4, 9) for token in likely}
    options = {
        "temperature": [0, 0.01, 0.5, 1.7],
        "top_k": [-1, 1, 3, 40, 10**12],
        "top_p": [0.3, 0.8, 0.97],
        "min_p": [0.01, 0.2, 1],
        "repetition_penalty": [0.8, 1.4],
        "frequency_penalty": [-0.5, 0.7],
        "presence_penalty": [-0.5, 1.5],
        "seed": [-5, 7, 2**63 - 1],
        "ignore_eos": [True],
        "logprob_token_ids": [None, None, likely[:2]],
    }
    fields = {name: rng.choice(values) for name, values in options.items() if rng.random() < 0.4}
    fields |= {"max_tokens": rng.randint(4, 10), "logit_bias": bias if rng.random() < 0.8 else None}
    if not fields.get("logprob_token_ids"):
        fields["logprobs"] = rng.choice([None, 0, 3, 20, -1, -1])
    if rng.random() < 0.3:
        fields |= {"min_tokens": rng.randint(1, 4), "stop_token_ids": likely[:1]}
    if rng.random() < 0.25:
        fields["structured_outputs"] = StructuredOutputsParams(regex="[a-z ]{2,40}")
    elif rng.random() < 0.3:
        fields["allowed_token_ids"] = [*likely, *rng.sample(range(VOCAB_SIZE), 5)]
    elif rng.random() < 0.5:
        fields["_bad_words_token_ids"] = [
            rng.choices(likely, k=rng.randint(1, 3)) for _ in range(4)
        ]
    return {"prompt_token_ids": rng.choices(likely, k=rng.choice([1, 5, 20, 70]))}, fields


class Oracle:
    """A wrapper for Engine.around_draws. `seen` counts what it has compared."""

    def __init__(self, engine):
        self._runner, self._requests = engine.runner, engine.core.scheduler.requests
        self.seen = Counter()

    def __call__(self, draw, logits, batch, grammar):
        given = logits.clone()
        ours = draw(logits, batch, grammar)
        assert torch.equal(logits, given)
        if grammar is not None:
            masks = (grammar.structured_output_request_ids, grammar.grammar_bitmask)
            self._runner.structured_outputs_worker.apply_grammar_bitmask(given, batch, *masks)
        theirs, processed = self._replay(ours, given, batch)
        for row, request_id in enumerate(batch.req_ids):
            # An asynchronous engine runs one more step for a request that has ended.
            if request := self._requests.get(request_id):
                self._compare_row(row, request.sampling_params, ours, theirs, processed, batch)
        return ours

    def _replay(self, ours, logits, batch):
        tokens, sampler, kept = ours.sampled_token_ids.clamp(min=0), self._runner.sampler, []
        if getattr(batch, "num_draft_tokens", 0):

            def verify(processed, *_, **__):
                kept.append(processed)
                return tokens, ours.num_sampled.clamp(min=1)

            with mock.patch.object(rejection_sampler, "rejection_sample", verify):
                return self._runner.rejection_sampler(logits, batch, None), kept[0]
        sample = sampler.sample

        def choose(*arguments, **keywords):
            kept.append(sample(*arguments, **keywords)[1])
            return tokens.flatten(), kept[0]

        with mock.patch.object(sampler, "sample", choose):
            return sampler(logits, batch), kept[0]

    def _compare_row(self, row, params, ours, theirs, processed, batch):
        count = int(ours.num_sampled[row])
        assert (count, ours.num_rejected[row]) == (
            theirs.num_sampled[row],
            theirs.num_rejected[row],
        )
        self.seen.update(tokens=count, accepted=max(count - 1, 0), prefills=not count)
        self.seen.update(rejected=int(ours.num_rejected[row]))
        first, tokens = batch.cu_num_logits_np[row], ours.sampled_token_ids[row, :count].tolist()
        assert (
            tokens[:-1] == batch.input_ids[batch.logits_indices[first + 1 : first + count]].tolist()
        )
        for offset, token in enumerate(tokens):
            at = first + offset
            is_forced = bool(processed[at].max() > FORCED)
            self.seen["forced"] += is_forced
            if not params.trace_decode_token_ids:
                assert processed[at, token] > -torch.inf
                assert (params.temperature and not is_forced) or token == processed[at].argmax()
            if params.num_logprobs is not None:
                self._compare_logprobs(
                    *(logprobs_at(o, row, offset, params) for o in (ours, theirs))
                )
            if theirs.sampling_mask_tensors is not None:
                assert mask_at(ours, row, offset) == mask_at(theirs, row, offset)
                self.seen["masks"] += 1

    def _compare_logprobs(self, ours, theirs):
        (token, rank, listed), (their_token, their_rank, their_listed) = ours, theirs
        assert (token, len(listed)) == (their_token, len(their_listed))
        finite, their_finite = (
            {token: value for token, value in each.items() if value > -FORCED}
            for each in (listed, their_listed)
        )
        self.seen["logprobs"] += 1
        assert finite == pytest.approx(their_finite, rel=1e-5, abs=1e-4)
        assert rank == their_rank
        self.seen["kept sets"] += len(finite) < len(listed) == VOCAB_SIZE


def logprobs_at(output, row, offset, params):
    ids, values, ranks, _ = output.logprobs_tensors.tolists().slice_request(row, offset + 1)
    width = 1 + (VOCAB_SIZE if params.num_logprobs == -1 else params.num_logprobs)
    ids, values = ids[offset, :width].tolist(), values[offset, :width].tolist()
    assert len(set(ids[1:])) == width - 1
    listed = dict(zip(ids[1:], values[1:], strict=True))
    return ids[0], ranks[offset], listed if ids[0] in listed else listed | {ids[0]: values[0]}


def mask_at(output, row, offset):
    lists = output.sampling_mask_tensors.tolists(output.num_sampled.numpy())
    return lists.slice_request(row, offset + 1).to_nested_list()[offset]


def compare(engine, requests):
    """Runs the requests, none of which may fail, and counts what was compared."""
    oracle = Oracle(engine)
    with engine.around_draws(oracle):
        completions = engine.generate(*requests)
    assert {each.finish_reason for each in completions} <= {"stop", "length"}
    assert oracle.seen["tokens"] >= sum(len(each.token_ids) for each in completions)
    return oracle.seen, completions
