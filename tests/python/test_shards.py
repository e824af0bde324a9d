import itertools

import numpy as np
import pytest

import tombola
from tombola import Add, Settings


@pytest.mark.parametrize("bounds", [(0, 300), (0, 77, 77, 300), (0, 160, 320, 480)])
@pytest.mark.parametrize("values", [{"top_k": 9}, {"top_p": 0.8, "logprobs": 2}])
def test_ranks_draw_what_the_whole_row_gives(embedded, logits, bounds, values):
    padded = np.pad(logits, [(0, 0), (0, 180)], constant_values=99)
    parts = {"states": Settings(**values), "seeds": range(8), "vocab_size": 300, "top_stride": 2}
    samplers = [tombola.Sampler() for _ in bounds[1:]]
    exchanges = [
        sampler.digest_slice(padded[:, begin:end], begin=begin, **parts)
        for sampler, (begin, end) in zip(samplers, itertools.pairwise(bounds), strict=True)
    ]
    while exchanges[0].digest is not None:
        gathered = np.stack([exchange.digest for exchange in exchanges])
        for exchange in exchanges:
            exchange.merge(gathered)
    whole = embedded.step(padded, **parts)
    for exchange, name in itertools.product(exchanges, ("tokens", "logprobs", "top_tokens")):
        assert getattr(exchange.finish(), name).tobytes() == getattr(whole, name).tobytes()


def test_a_failed_exchange_moves_no_sequence(embedded, logits):
    embedded.apply(Add(1, Settings(seed=2)))
    where = {"begin": 0, "vocab_size": 300, "positions": 0}
    for all_gather, kind, cause in [
        (lambda _: 1 / 0, ZeroDivisionError, "division"),
        (lambda digest: digest[1:], ValueError, "no whole number of digests"),
        (lambda digest: np.tile(digest, 2), ValueError, "slice|digest"),
    ]:
        with pytest.raises(kind, match=cause):
            embedded.step_sharded(logits[0], 1, all_gather=all_gather, **where)
    results = embedded.step_sharded(logits[0], 1, all_gather=bytes, **where)
    assert results.tokens[0] == tombola.sample(logits[0], seed=2)
