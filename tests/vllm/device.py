"""Lets the plugin's path for a GPU run without one.

torch has only host memory here. So each tensor that the plugin takes to be on the GPU is copied to
the memory of CUDA's stand-in, where the CUDA back end runs, and the results are copied back.
"""

import sys
from collections import deque

import torch

import tombola

sys.path.append("tests/cuda/python")
from test_device import Worker, cuda


class DeviceSampler:
    """It has no `step`, so the plugin can only submit."""

    backend = "cuda"

    def __init__(self, _device):
        self._worker = Worker()
        # These tensors, unlike torch's, are not kept alive by the steps that borrow them.
        self._lent = deque(maxlen=3)
        self.close = self._worker.sampler.close

    def submit(self, logits, sequences, **parts) -> tombola.Pending:
        worker, parts = self._worker, {"logits": logits, **parts}
        with torch._C.DisableTorchFunction():
            hosts = {name: each.numpy() for name, each in parts.items() if torch.is_tensor(each)}
        devices = {name: worker.upload(values.copy()) for name, values in hosts.items()}
        self._lent.append(devices)
        pending = worker.sampler.submit(sequences=sequences, **parts | devices)
        for name in devices.keys() - {"logits", "draft_logits", "device_drafts"}:
            cuda(
                "copy", hosts[name].ctypes, devices[name].address, hosts[name].nbytes, worker.stream
            )
        cuda("synchronize", worker.stream)
        worker.staged.clear()
        return pending
