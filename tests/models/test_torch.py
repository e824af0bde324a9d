import itertools
import subprocess
import sys

import pytest
import torch

import tombola


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_tensors_draw_as_numpy_arrays_do(sampler, dtype):
    torch.manual_seed(0)
    whole = torch.randn(4, 3, 500).to(dtype).requires_grad_()
    for view in (whole[:, -1], whole[:, 0, 7:400], whole[:, 1, ::2], whole[:1, 2].expand(4, -1)):
        tokens = sampler.sample(view, top_p=torch.full((4,), 0.5), seed=torch.arange(4))
        same = view.detach().float().numpy()
        assert tokens.tolist() == tombola.sample(same, top_p=0.5, seed=range(4)).tolist()


def test_a_strided_bf16_view_is_not_copied():
    rows = torch.zeros(2, 3, 50, dtype=torch.bfloat16)[:, -1]
    step = tombola._native.Step(logits=rows, settings={"temperature": 0})
    rows[0, 7] = rows[1, 49] = 1
    tombola._native.Handle().run(step)
    assert tombola.Results(step).tokens.tolist() == [7, 49]


def test_a_tensor_without_memory_is_refused():
    for tensor in (torch.zeros(2, 5, device="meta"), torch.eye(3).to_sparse()):
        with pytest.raises((BufferError, RuntimeError, ValueError)):
            tombola.Sampler().sample(tensor)


@pytest.mark.parametrize(
    "order", [*itertools.permutations(["tombola", "grpcio", "torch"])], ids=" ".join
)
def test_it_works_beside_grpcio_and_torch_in_any_order(address, order):
    command = [sys.executable, "-B", "tests/python/neighbours.py", address, *order]
    assert subprocess.check_output(command, text=True).split() == [*order, *order]
