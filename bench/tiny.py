"""A matrix of any size that is cheap to build, yet depends on CUDA's real headers."""

import json
from pathlib import Path

HEADER = """\
#include <cuda_fp16.h>
#include <cuda_runtime.h>

template <int kValue>
__global__ void fill(__half* out) {
  out[threadIdx.x] = __int2half_rn(kValue);
}
"""


def write_spec(directory: Path, variants: int) -> Path:
    (directory / "fill.cuh").write_text(HEADER)
    spec = {
        "name": "fill_{{ value }}",
        "output": "device",
        "sources": ["fill.cuh"],
        "kernels": ["fill<{{ value }}>"],
        "matrix": {"value": list(range(variants))},
    }
    path = directory / f"fill_{variants}.json"
    path.write_text(json.dumps(spec))
    return path
