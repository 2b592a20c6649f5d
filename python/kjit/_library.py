"""Calls the C functions of a library, whose signatures nothing records."""

import ctypes
import enum
from collections.abc import Callable
from typing import Any

from kjit import _frameworks, _native
from kjit._errors import UsageError


class _Stream(enum.Enum):
    CURRENT = enum.auto()


STREAM = _Stream.CURRENT
"""As an argument of a library's function: the current stream of its tensors' framework."""


def _scalar(value: Any) -> Any:
    # Both hosts give every integer argument a register or stack slot of 64 bits.
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise UsageError(f"{value} does not fit 64 bits")
        return ctypes.c_int64(value)
    if isinstance(value, float):
        return ctypes.c_float(value)
    return value


def c_function(name: str, address: int) -> Callable[..., int]:
    function = ctypes.CFUNCTYPE(ctypes.c_int)(address)

    def call(*args: Any) -> int:
        values, stream = [], None
        for value in args:
            tensor = None if value is None else _native.read_tensor(value)
            values.append(_scalar(value) if tensor is None else ctypes.c_void_p(tensor[0]))
            if stream is None and tensor is not None:
                stream = tensor[1]
        for index, value in enumerate(args):
            if value is STREAM:
                handle = _frameworks.ambient_stream(None) if stream is None else stream
                values[index] = ctypes.c_void_p(handle)
        try:
            return int(function(*values))
        except ctypes.ArgumentError as error:
            raise UsageError(f"cannot call {name}: {error}") from None

    return call
