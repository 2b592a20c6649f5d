"""Every variant of the `device` specs, which kjit builds in batches, against numpy."""

import os
from collections.abc import Callable
from ctypes import c_float, c_int

import numpy as np
import pytest
from gpu_driver import Array
from gpu_variants import Build, Variant, ceil_div
from numpy.random import Generator

# For sums in float32 of about a thousand terms of size one.
SUM_ERROR = 2e-3

needs_cutlass = pytest.mark.skipif(
    not os.environ.get("CUTLASS_INCLUDE_DIR"),
    reason="needs CUTLASS: set CUTLASS_INCLUDE_DIR, or run under tools/shell",
)


def tile_grid(variant: Variant, m: int, n: int) -> tuple[int, int]:
    return ceil_div(m, variant.params["tile_m"]), ceil_div(n, variant.params["tile_n"])


@pytest.mark.parametrize(
    ("m", "n", "k"), [(256, 384, 1024), (1, 1, 8), (129, 67, 40), (77, 301, 520), (3, 5, 0)]
)
def test_gemm(variants: Build, rng: Generator, m: int, n: int, k: int) -> None:
    for variant in variants("gemm.json"):
        a, b = variant.random(rng, m, k), variant.random(rng, n, k)
        out = variant.output(m, n)
        buffers = out, variant.upload(a), variant.upload(b)
        variant.launch(tile_grid(variant, m, n), *buffers, *map(c_int, (m, n, k)))
        variant.check(out, a @ b.T, atol=SUM_ERROR)


@needs_cutlass
@pytest.mark.parametrize(("m", "n", "k"), [(256, 384, 1024), (1, 8, 8), (77, 200, 520)])
def test_cutlass_gemm(variants: Build, rng: Generator, m: int, n: int, k: int) -> None:
    alpha, beta = 0.5, -2
    for variant in variants("cutlass/gemm.json"):
        a, b, c = (variant.random(rng, *shape) for shape in [(m, k), (k, n), (m, n)])
        out = variant.upload(c)
        stored_b = b if variant.params["layout_b"] == "RowMajor" else b.T
        buffers = out, variant.upload(a), variant.upload(stored_b)
        scalars = *map(c_int, (m, n, k)), c_float(alpha), c_float(beta)
        variant.launch(tile_grid(variant, m, n), *buffers, *scalars)

        expected = alpha * a @ b + beta * c
        if variant.params["epilogue"] == "relu":
            expected = np.maximum(expected, 0)
        variant.check(out, expected, atol=SUM_ERROR)


@needs_cutlass
@pytest.mark.parametrize(("m", "n"), [(256, 128), (1, 1), (77, 201)])
def test_cute_transpose(variants: Build, rng: Generator, m: int, n: int) -> None:
    for variant in variants("cutlass/transpose.json"):
        x = variant.random(rng, m, n, scale=1000)
        out = variant.output(n, m)
        variant.launch(tile_grid(variant, m, n), out, variant.upload(x), c_int(m), c_int(n))
        variant.check(out, x.T, atol=0)


TILE_ALGORITHMS: dict[str, Callable[[Array], Array]] = {
    "reduce": lambda tile: tile.sum(keepdims=True),
    "scan": lambda tile: tile.cumsum(),
    "sort": lambda tile: np.sort(tile),
}


@pytest.mark.parametrize("count", [1, 4096, 10007])
def test_cub_tiles(variants: Build, rng: Generator, count: int) -> None:
    for variant in variants("cub/tiles.json"):
        # Small whole numbers sum exactly in any order.
        x = rng.integers(-1000, 1000, count).astype(np.float64)
        size = variant.params["block"] * variant.params["items"]
        tiles = [x[start : start + size] for start in range(0, count, size)]
        algorithm = TILE_ALGORITHMS[variant.params["algorithm"]]
        expected = np.concatenate([algorithm(tile) for tile in tiles])
        out = variant.output(len(expected))
        variant.launch((len(tiles), 1), out, variant.upload(x), c_int(count))
        variant.check(out, expected, atol=0)


@pytest.mark.parametrize("rows", [1, 37])
def test_layernorm(variants: Build, rng: Generator, rows: int) -> None:
    epsilon = 0.01
    for variant in variants("hip/layernorm.json"):
        cols = variant.params["cols"]
        x, weight, bias = (variant.random(rng, height, cols) for height in (rows, 1, 1))
        out = variant.output(rows, cols)
        variant.launch((rows, 1), out, *map(variant.upload, (x, weight, bias)), c_float(epsilon))
        centred = x - x.mean(axis=1, keepdims=True)
        variant.check(
            out, centred / np.sqrt(x.var(axis=1, keepdims=True) + epsilon) * weight + bias
        )
