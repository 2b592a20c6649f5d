"""The little of the CUDA driver that the tests need, through ctypes."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_COMPUTE_CAPABILITY_MAJOR = 75
_COMPUTE_CAPABILITY_MINOR = 76
_MAX_THREADS_PER_BLOCK = 0
_MAX_DYNAMIC_SHARED_BYTES = 8
_GUARD = b"\xff" * 256


class DriverError(Exception):
    pass


@dataclass(frozen=True)
class Buffer:
    """An array in device memory. ctypes passes it as a pointer."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def _as_parameter_(self) -> c_void_p:
        return c_void_p(self.address)


class Gpu:
    """The first GPU, in its primary context, which the libraries' CUDA runtime also uses."""

    def __init__(self) -> None:
        try:
            self._driver = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise DriverError(str(error)) from error
        self.call("cuInit", 0)
        device = self.get(c_int(), "cuDeviceGet", 0)
        self.call("cuCtxSetCurrent", self.get(c_void_p(), "cuDevicePrimaryCtxRetain", device))
        major, minor = (
            self.get(c_int(), "cuDeviceGetAttribute", attribute, device).value
            for attribute in (_COMPUTE_CAPABILITY_MAJOR, _COMPUTE_CAPABILITY_MINOR)
        )
        self.major: int = major
        self.arch = f"sm_{major}{minor}{'a' if major >= 9 else ''}"
        self.stream: c_void_p = self.get(c_void_p(), "cuStreamCreate", 0)
        self._allocations: list[c_void_p] = []

    def upload(self, array: Array, *, aligned: bool = True) -> Buffer:
        """Copies the array between guard bytes, which are NaN to a kernel that reads them."""
        padding = b"" if aligned else _GUARD[: array.itemsize]
        data = padding + _GUARD + array.tobytes() + _GUARD
        base = self.get(c_void_p(), "cuMemAlloc_v2", c_size_t(len(data)))
        self._allocations.append(base)
        self.call("cuMemcpyHtoD_v2", base, data, c_size_t(len(data)))
        return Buffer(base.value + len(padding) + len(_GUARD), array.shape, array.dtype)

    def download(self, buffer: Buffer) -> Array:
        """Waits for the stream, and fails if a kernel wrote next to the buffer."""
        self.call("cuStreamSynchronize", self.stream)
        guard = len(_GUARD)
        size = int(np.prod(buffer.shape)) * buffer.dtype.itemsize + 2 * guard
        host = ctypes.create_string_buffer(size)
        self.call("cuMemcpyDtoH_v2", host, c_void_p(buffer.address - guard), c_size_t(size))
        data = host.raw
        assert data[:guard] == _GUARD, "a kernel wrote before its buffer"
        assert data[-guard:] == _GUARD, "a kernel wrote past its buffer"
        return np.frombuffer(data[guard:-guard], buffer.dtype).reshape(buffer.shape)

    def free_buffers(self) -> None:
        while self._allocations:
            self.call("cuMemFree_v2", self._allocations.pop())

    def tensor_map(self, matrix: Buffer, box_rows: int, box_columns: int) -> Any:
        """The CUtensorMap of a row-major bfloat16 matrix, for boxes swizzled by 128 bytes."""
        bfloat16, not_interleaved, swizzle_128, promote_256, fill_zeros = 9, 0, 3, 3, 0
        rows, columns = matrix.shape
        space = ctypes.create_string_buffer(256)
        aligned = (ctypes.c_char * 128).from_buffer(space, -ctypes.addressof(space) % 128)
        self.call(
            "cuTensorMapEncodeTiled",
            *(aligned, bfloat16, 2, matrix),
            (c_uint64 * 2)(columns, rows),
            (c_uint64 * 1)(columns * matrix.dtype.itemsize),
            (c_uint32 * 2)(box_columns, box_rows),
            (c_uint32 * 2)(1, 1),
            *(not_interleaved, swizzle_128, promote_256, fill_zeros),
        )
        return aligned

    def launch(
        self, cubin: Path, symbol: str, grid: tuple[int, int], args: Sequence[Any], shared: int = 0
    ) -> None:
        """Runs a kernel to its end, in blocks of the size that its launch bounds give."""
        module = self.get(c_void_p(), "cuModuleLoadData", cubin.read_bytes())
        function = self.get(c_void_p(), "cuModuleGetFunction", module, symbol.encode())
        block = self.get(c_int(), "cuFuncGetAttribute", _MAX_THREADS_PER_BLOCK, function)
        if shared:
            self.call("cuFuncSetAttribute", function, _MAX_DYNAMIC_SHARED_BYTES, shared)
        values = [getattr(arg, "_as_parameter_", arg) for arg in args]
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        self.call(
            "cuLaunchKernel", function, *grid, 1, block, 1, 1, shared, self.stream, pointers, None
        )
        self.call("cuStreamSynchronize", self.stream)
        self.call("cuModuleUnload", module)

    def call(self, function: str, *args: Any) -> None:
        status = getattr(self._driver, function)(*args)
        if status != 0:
            name = c_char_p()
            self._driver.cuGetErrorName(status, byref(name))
            raise DriverError(f"{function} gave {name.value.decode() if name.value else status}")

    def get(self, result: Any, function: str, *args: Any) -> Any:
        self.call(function, byref(result), *args)
        return result
