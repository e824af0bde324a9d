"""Usage: decode.py LOGITS [ADDRESS]

Prints the README's tokens as JSON, and then the files that the process has mapped.
"""

import json
import sys
from pathlib import Path

import numpy as np

import tombola

with tombola.Sampler(*sys.argv[2:]) as sampler:
    sampler.apply(tombola.Add(1, tombola.Settings(seed=7, temperature=0.8, top_p=0.9)))
    rows = np.load(sys.argv[1])
    print(json.dumps([int(sampler.step(row[None], [1]).tokens[0]) for row in rows]))
print(Path("/proc/self/maps").read_text())
