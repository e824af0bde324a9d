"""Engines that are set up otherwise, on the CPU runner."""

import pytest
import torch

from test_engine import SEEDED
from tiny_model import VOCAB_SIZE
from tombola import Status
from tombolad import Tombolad


def test_a_watermarked_request_is_left_to_vllm(start):
    marked, plain = (("A", SEEDED | {"watermarking": each}) for each in (None, False))
    with start(watermark_config={"key": 42}) as engine:
        with engine.without_plugin():
            theirs = engine.tokens(marked, plain)
        ours = engine.tokens(marked, plain)
    assert ours[0] == theirs[0] and ours[1] != theirs[1]


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_lost_server_ends_its_requests_and_the_engine_goes_on(
    start, tmp_path, monkeypatch, ranks
):
    """But ranks that may have parted ways cannot go on."""
    server = Tombolad(tmp_path)
    monkeypatch.setenv("TOMBOLA_VLLM", server.address)
    monkeypatch.setenv("TOMBOLA_VLLM_OPTIONS", '{"failover_ms": 100}')
    with server, start() as engine:
        (expected,), steps = engine.tokens(("A", SEEDED)), []

        def lose_the_server_at_the_third_step(draw, *inputs):
            steps.append(None)
            if len(steps) == 3:
                server.stop()
            return draw(*inputs)

        with engine.around_draws(lose_the_server_at_the_third_step):
            if ranks > 1:
                monkeypatch.setattr(engine.plugin, "_has_peers", True)
                with pytest.raises(SystemExit, match="one tensor-parallel rank"):
                    engine.generate(("A", SEEDED))
                return
            (cut_short,) = engine.generate(("A", SEEDED))
        assert (cut_short.finish_reason, list(cut_short.token_ids)) == ("error", expected[:2])
        assert engine.generate(("A", SEEDED))[0].finish_reason == "error"
        server.start()
        assert engine.tokens(("A", SEEDED)) == [expected]
        # The second request's sequence was dropped while there was no server.
        left = engine.plugin.handle.step(torch.zeros(1, VOCAB_SIZE), [2], check=False)
        assert left.statuses[0] == Status.UNKNOWN_SEQUENCE
