import runpy

import numpy as np
import pytest


def test_the_manuals_trainer_replays_its_rollout():
    (block,) = runpy.run_path("tests/docs/manual.py")["texts"]("docs/rollouts.md", "python")
    scope = {}
    exec(block, scope)
    scope["sampler"].close()
    assert scope["ratios"].requires_grad
    assert scope["ratios"].detach().numpy() == pytest.approx(np.ones(32), abs=1e-3)
    for name in ("logprobs", "entropies"):
        rolled = np.concatenate([getattr(step, name) for step in scope["steps"]])
        assert getattr(scope["scored"], name)[0] == pytest.approx(rolled, abs=1e-3)
