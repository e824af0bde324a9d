"""Usage: neighbours.py ADDRESS LIBRARY...

Imports and uses each library in turn, and then uses each again, with all of them loaded.
"""

import importlib
import sys


def use_tombola(address):
    with importlib.import_module("tombola").Sampler(address) as sampler:
        assert sampler.sample([0, 99, 0]) == 1


def use_grpcio(address):
    grpc = importlib.import_module("grpc")
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=60) == b"\x08\x01"


def use_torch(_):
    torch = importlib.import_module("torch")
    assert (torch.ones(64, 64) @ torch.ones(64)).sum() == 4096


for library in sys.argv[2:] * 2:
    globals()[f"use_{library}"](sys.argv[1])
    print(library)
