"""polynomial.py DEGREE: launches a kernel on PyTorch tensors.

It comes from the AOT directories of KJIT_AOT_PATH, or for a degree that they lack, is compiled on
demand.
"""

import sys
from pathlib import Path

import kjit
import torch

degree = int(sys.argv[1])
polynomial = kjit.load(Path(__file__).with_name("polynomial.json"), degree=degree)
print(f"{polynomial.name}: {polynomial.origin}")

x = torch.linspace(0, 0.9, 1000, device="cuda")
y = torch.empty_like(x)
polynomial(y, x, len(x), grid=(len(x) + 255) // 256, block=256)

expected = (1 - x.cpu().double() ** (degree + 1)) / (1 - x.cpu().double())
torch.testing.assert_close(y.cpu(), expected.float())
print("matches the reference")
