"""Every variant of the `library` specs, through its launcher, against numpy."""

import math
from collections.abc import Callable
from ctypes import c_float, c_int64, c_uint64
from typing import Any

import numpy as np
import pytest
from gpu_driver import Array
from gpu_variants import Build, ceil_div
from numpy.random import Generator

INVALID_VALUE = 1

# The vector path, the scalar path by length and by address, and more rows than a grid has blocks.
shapes = pytest.mark.parametrize(
    ("rows", "cols", "aligned"),
    [
        (1, 1, True),
        (33, 4096, True),
        (3, 32008, True),
        (7, 1021, True),
        (5, 512, False),
        (70001, 8, True),
    ],
)


@shapes
def test_rmsnorm(variants: Build, rng: Generator, rows: int, cols: int, aligned: bool) -> None:
    epsilon = 0.01
    for variant in variants("rmsnorm.json"):
        x, weight = variant.random(rng, rows, cols), variant.random(rng, cols)
        out = variant.output(rows, cols)
        buffers = out, variant.upload(x), variant.upload(weight, aligned=aligned)
        assert not variant.call("rmsnorm", *buffers, c_int64(rows), c_int64(cols), c_float(epsilon))
        variant.check(out, x * weight / np.sqrt(np.mean(x**2, axis=1, keepdims=True) + epsilon))


@shapes
def test_softmax(variants: Build, rng: Generator, rows: int, cols: int, aligned: bool) -> None:
    for variant in variants("softmax.json"):
        x = variant.random(rng, rows, cols, scale=3)
        out = variant.output(rows, cols, aligned=aligned)
        assert not variant.call("softmax", out, variant.upload(x), c_int64(rows), c_int64(cols))
        variant.check(out, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), atol=1e-7)


def test_softmax_in_place_takes_masks_and_huge_logits(variants: Build) -> None:
    x = np.array([[-np.inf, 8192, 8192], [-8192, -np.inf, -np.inf], [-np.inf] * 3])
    for variant in variants("softmax.json"):
        buffer = variant.upload(x)
        assert not variant.call("softmax", buffer, buffer, c_int64(3), c_int64(3))
        variant.check(buffer, np.array([[0, 0.5, 0.5], [1, 0, 0], [0, 0, 0]]), atol=0)


@pytest.mark.parametrize(
    ("shape", "rotary_dim", "aligned"),
    [
        ((37, 8, 128), 128, True),
        ((5, 3, 128), 32, True),
        ((5, 3, 80), 20, True),
        ((3, 1, 7), 6, True),
        ((4, 2, 64), 64, False),
    ],
)
def test_rope(
    variants: Build, rng: Generator, shape: tuple[int, int, int], rotary_dim: int, aligned: bool
) -> None:
    pairs = rotary_dim // 2
    angles = np.outer(np.arange(2048), 10000 ** (-np.arange(pairs) / pairs))
    table = np.hstack([np.cos(angles), np.sin(angles)]).astype(np.float32)
    positions = rng.integers(len(table), size=shape[0], dtype=np.int32)
    pairings = {
        "halves": (slice(0, pairs), slice(pairs, rotary_dim)),
        "interleaved": (slice(0, rotary_dim, 2), slice(1, rotary_dim, 2)),
    }
    for variant in variants("rope.json"):
        x = variant.random(rng, *shape)
        buffer = variant.upload(x, aligned=aligned)
        tables = variant.gpu.upload(positions), variant.gpu.upload(table)
        assert not variant.call("rope", buffer, *tables, *map(c_int64, (*shape, rotary_dim)))

        real, imaginary = pairings[variant.params["pairing"]]
        rotated = (x[..., real] + 1j * x[..., imaginary]) * np.exp(1j * angles[positions, None])
        x[..., real], x[..., imaginary] = rotated.real, rotated.imag
        variant.check(buffer, x)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
}


@shapes
def test_gated_activation(
    variants: Build, rng: Generator, rows: int, cols: int, aligned: bool
) -> None:
    for variant in variants("gated_activation.json"):
        x = variant.random(rng, rows, 2 * cols, scale=2)
        out, source = variant.output(rows, cols), variant.upload(x, aligned=aligned)
        assert not variant.call("gated_activation", out, source, c_int64(rows), c_int64(cols))
        variant.check(out, ACTIVATIONS[variant.params["activation"]](x[:, :cols]) * x[:, cols:])


OPERATIONS: dict[str, Callable[..., Array]] = {
    "add_relu": lambda x, residual: np.maximum(x + residual, 0),
    "lerp": lambda x, y, weight: (1 - weight) * x + weight * y,
}


@pytest.mark.parametrize(
    ("count", "aligned"), [(1, True), (8200, True), (4099, True), (512, False)]
)
def test_templated_elementwise(variants: Build, rng: Generator, count: int, aligned: bool) -> None:
    for variant in variants("elementwise.json"):
        op = variant.params["op"]
        inputs = [variant.random(rng, count) for _ in op["inputs"]]
        out = variant.output(count)
        buffers = [variant.upload(values, aligned=aligned) for values in inputs]
        assert not variant.call("elementwise", out, *buffers, c_int64(count))
        variant.check(out, OPERATIONS[op["name"]](*inputs))


def philox(seed: int, count: int) -> Array:
    """The first `count` words of the Philox4x32-10 stream."""
    mask = 0xFFFFFFFF
    a: Array = np.arange(ceil_div(count, 4), dtype=np.uint64)
    b = c = d = np.zeros_like(a)
    for step in range(10):
        key = (seed + step * 0x9E3779B9) & mask, ((seed >> 32) + step * 0xBB67AE85) & mask
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (
            second >> 32 ^ b ^ key[0],
            second & mask,
            first >> 32 ^ d ^ key[1],
            first & mask,
        )
    return np.stack([a, b, c, d], axis=1).ravel()[:count]


@pytest.mark.parametrize(("count", "rate"), [(1, 0), (4096, 0.5), (100003, 0.125)])
def test_device_linked_dropout(variants: Build, rng: Generator, count: int, rate: float) -> None:
    seed = 0x0123456789ABCDEF
    kept = philox(seed, count) >= rate * 2**32
    assert kept.mean() == pytest.approx(1 - rate, abs=0.03)
    for variant in variants("dropout.json"):
        x = variant.random(rng, count)
        out = variant.output(count)
        scalars = c_int64(count), c_float(rate), c_uint64(seed)
        assert not variant.call("dropout", out, variant.upload(x), *scalars)
        variant.check(out, x * kept / (1 - rate))


@pytest.mark.parametrize(
    ("launcher", "pointers", "rest"),
    [
        ("rmsnorm", 3, [c_int64(8), c_float(0)]),
        ("softmax", 2, [c_int64(8)]),
        ("rope", 3, [c_int64(1), c_int64(8), c_int64(8)]),
        ("gated_activation", 2, [c_int64(8)]),
        ("dropout", 2, [c_float(0.5), c_uint64(0)]),
    ],
)
def test_an_empty_input_is_fine_and_a_negative_size_is_refused(
    variants: Build, launcher: str, pointers: int, rest: list[Any]
) -> None:
    nulls = [None] * pointers
    for variant in variants(f"{launcher}.json"):
        assert variant.call(launcher, *nulls, c_int64(0), *rest) == 0
        assert variant.call(launcher, *nulls, c_int64(-1), *rest) == INVALID_VALUE
