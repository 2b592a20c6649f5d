"""Built variants, and how to run them on arrays that are float64 on the host."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gpu_driver import Array, Buffer, Gpu


@dataclass(frozen=True)
class Dtype:
    storage: type[np.generic]
    # Relative: a unit in the last place, or for float32 the error of a chain of operations.
    tolerance: float

    def encode(self, values: Array) -> Array:
        if self is not _BF16:
            return values.astype(self.storage)
        # numpy has no bfloat16, which is the upper half of a float32.
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)

    def decode(self, stored: Array) -> Array:
        if self is _BF16:
            stored = (stored.astype(np.uint32) << 16).view(np.float32)
        return stored.astype(np.float64)


_F16 = Dtype(np.float16, 2**-10)
_BF16 = Dtype(np.uint16, 2**-7)
_F32 = Dtype(np.float32, 2e-5)
_DTYPES = {
    "f16": _F16,
    "half": _F16,
    "bf16": _BF16,
    "bfloat16": _BF16,
    "f32": _F32,
    "float": _F32,
    "int": Dtype(np.int32, 0),
}


@dataclass(frozen=True)
class Variant:
    """One row of `kjit build --json`, and the GPU that it was built for."""

    gpu: Gpu
    name: str
    params: dict[str, Any]
    path: Path
    symbols: list[str]

    @property
    def dtype(self) -> Dtype:
        return _DTYPES[self.params["dtype"]]

    def random(self, rng: np.random.Generator, *shape: int, scale: float = 1) -> Array:
        """Normal values that the variant's type holds exactly."""
        return self.dtype.decode(self.dtype.encode(rng.normal(0, scale, shape)))

    def upload(self, values: Array, *, aligned: bool = True) -> Buffer:
        return self.gpu.upload(self.dtype.encode(values), aligned=aligned)

    def output(self, *shape: int, aligned: bool = True) -> Buffer:
        """A buffer of a value that no test expects, so that an unwritten element shows."""
        return self.upload(np.full(shape, -54321.0), aligned=aligned)

    def call(self, launcher: str, *args: Any) -> int:
        """Calls a library's launcher with the stream as its last argument; gives its status."""
        return int(ctypes.CDLL(str(self.path))[launcher](*args, self.gpu.stream))

    def launch(self, grid: tuple[int, int], *args: Any) -> None:
        (symbol,) = self.symbols
        self.gpu.launch(self.path, symbol, grid, args)

    def check(self, buffer: Buffer, expected: Array, *, atol: float = 1e-5) -> None:
        actual = self.dtype.decode(self.gpu.download(buffer))
        np.testing.assert_allclose(
            actual, expected, self.dtype.tolerance, atol, equal_nan=False, err_msg=self.name
        )


# From a manifest's path under specs/ to all of its variants, of which there is at least one.
Build = Callable[[str], list[Variant]]


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)
