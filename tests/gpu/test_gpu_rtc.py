"""Hopper GEMMs from CuTe and DeepGEMM, compiled on demand by NVRTC, against numpy.

The first variant of each makes a precompiled header and the others use it. nvcc compiles one more,
so that a failure tells a fault of the kernel from one of the NVRTC path.
"""

import json
import os
import subprocess
from collections.abc import Callable
from ctypes import c_int, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from gpu_driver import Buffer, Gpu
from gpu_variants import Variant, ceil_div
from numpy.random import Generator

ROOT = Path(__file__).resolve().parents[2]
HEADERS = {"hopper_gemm": "CUTLASS_INCLUDE_DIR", "deepgemm": "DEEPGEMM_INCLUDE_DIR"}
# For sums in float32 of a few thousand terms of size one, which the tensor cores truncate.
SUM_ERROR = 2e-2

Resolve = Callable[..., Variant]


@pytest.fixture(scope="module")
def resolve(gpu: Gpu, tmp_path_factory: pytest.TempPathFactory) -> Resolve:
    if gpu.arch != "sm_90a":
        pytest.skip(f"needs a Hopper GPU, and this one is {gpu.arch}")
    kjit = os.environ.get("KJIT", str(ROOT / "build/bin/kjit"))
    scratch = tmp_path_factory.mktemp("rtc")

    def run(stem: str, name: str, compiler: str, **params: Any) -> Variant:
        if not os.environ.get(HEADERS[stem]):
            pytest.skip(f"needs {HEADERS[stem]}: set it, or run under tools/shell")
        manifest = ROOT / f"specs/rtc/{stem}.json"
        if compiler == "nvcc":
            text = manifest.read_text().replace('"rtc": true', '"rtc": false')
            manifest = scratch / manifest.name
            manifest.write_text(text.replace("../..", str(ROOT)))
        command = [kjit, "resolve", name, *(f"{key}={value}" for key, value in params.items())]
        command += ["--spec", str(manifest), "--arch", gpu.arch, "--json", "-v"]
        command += ["--cache-dir", str(scratch / "cache")]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        print(*command, f"\n{result.stderr[-2500:]}{result.stdout}")
        assert result.returncode == 0
        assert ("$ NVRTC" in result.stderr) == (compiler == "nvrtc")
        row = json.loads(result.stdout)
        symbols = [kernel["symbol"] for kernel in row["kernels"]]
        params = {"dtype": "bfloat16"} | row["params"]
        return Variant(gpu, row["name"], params, Path(row["path"]), symbols)

    return run


def check_product(
    variant: Variant, rng: Generator, m: int, launch: Callable[[Buffer, Buffer, Buffer], None]
) -> None:
    """`launch` takes d, a and b. A failure shows where in the tiles the errors lie."""
    n, k = variant.params["n"], variant.params["k"]
    a, b = variant.random(rng, m, k), variant.random(rng, n, k)
    out = variant.output(m, n)
    launch(out, variant.upload(a), variant.upload(b))
    actual, expected = variant.dtype.decode(variant.gpu.download(out)), a @ b.T
    error = np.abs(actual - expected)
    rows, columns = np.nonzero(~(error <= SUM_ERROR + variant.dtype.tolerance * np.abs(expected)))
    print(f"{variant.name}, m = {m}: largest error {error.max():.3g}, {len(rows)} wrong")
    assert len(rows) == 0, (
        f"{(actual < -54000).sum()} of {actual.size} unwritten, {np.isnan(actual).sum()} NaN\n"
        f"wrong rows in a tile: {np.unique(rows % 128)}\n"
        f"wrong columns in a tile: {np.unique(columns % 128)}\n"
        f"at ({rows[0]}, {columns[0]}): {actual[rows[0], columns[0] :][:8]}\n"
        f"expected: {expected[rows[0], columns[0] :][:8]}"
    )


@pytest.mark.parametrize(
    ("compiler", "dtype", "n", "k"),
    [
        ("nvrtc", "half", 4096, 2048),
        ("nvrtc", "bfloat16", 4096, 2048),
        ("nvrtc", "half", 192, 64),
        ("nvcc", "half", 4096, 2048),
    ],
)
def test_cute_gemm(
    resolve: Resolve, rng: Generator, compiler: str, dtype: str, n: int, k: int
) -> None:
    variant = resolve("hopper_gemm", "hopper_gemm", compiler, dtype=dtype, n=n, k=k)
    tile_n = int(variant.params["tile_n"])
    shared = variant.params["stages"] * (128 + tile_n) * 128 + 1024

    def launch(d: Buffer, a: Buffer, b: Buffer) -> None:
        m = d.shape[0]
        grid = ceil_div(m, 128), n // tile_n
        variant.gpu.launch(variant.path, variant.symbols[0], grid, [d, a, b, c_int(m)], shared)

    for m in (256, 1, 333):
        check_product(variant, rng, m, launch)


@pytest.mark.parametrize(
    ("compiler", "n", "k"),
    [("nvrtc", 4096, 2048), ("nvrtc", 4096, 7168), ("nvrtc", 384, 128), ("nvcc", 4096, 2048)],
)
def test_deepgemm(resolve: Resolve, rng: Generator, compiler: str, n: int, k: int) -> None:
    variant = resolve("deepgemm", "deepgemm_bf16", compiler, n=n, k=k)
    grid, shared = (variant.params["blocks"], 1), variant.params["shared_bytes"]

    def launch(d: Buffer, a: Buffer, b: Buffer) -> None:
        maps = [variant.gpu.tensor_map(matrix, 128, 64) for matrix in (a, b, d)]
        args = [c_void_p(), *map(c_int, (d.shape[0], n, k)), *maps]
        variant.gpu.launch(variant.path, variant.symbols[0], grid, args, shared)

    # With 777 rows and 4096 columns, some blocks take a second tile.
    for m in (256, 777):
        check_product(variant, rng, m, launch)
