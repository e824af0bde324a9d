"""Gives the package the extension that is linked to the stand-in, in place of its own."""

import importlib.util
import sys

sys.path.append("tests/python")
spec = importlib.util.spec_from_file_location(
    "tombola._native", "tests/cuda/python/_native.abi3.so"
)
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
