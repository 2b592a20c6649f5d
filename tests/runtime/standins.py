"""The stand-in driver as Python sees it, and tensors that claim to be in a GPU's memory."""

import ctypes
import sys
import types
from ctypes import (
    POINTER,
    c_char_p,
    c_int,
    c_int32,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)

CPU, CUDA = 1, 2
FLOAT32, FLOAT16 = (2, 32, 1), (2, 16, 1)

driver = ctypes.CDLL("libcuda.so.1")
driver.standin_last.restype = c_char_p

new_capsule = ctypes.pythonapi.PyCapsule_New
new_capsule.restype = ctypes.py_object
new_capsule.argtypes = (c_void_p, c_char_p, c_void_p)
TENSOR_NAME, EXCHANGE_NAME = b"dltensor", b"dlpack_exchange_api"


def launched(kernel, sizes, *args, **launch):
    """What the driver saw, with arguments of those sizes."""
    driver.standin_expect(sizes.encode())
    try:
        kernel(*args, **launch)
    finally:
        driver.standin_expect(b"")
    return driver.standin_last().decode()


class DlTensor(ctypes.Structure):
    _fields_ = (
        *(("data", c_void_p), ("device_type", c_int32), ("device", c_int32), ("rank", c_int32)),
        *(("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)),
        *(("shape", c_void_p), ("strides", c_void_p), ("offset", c_uint64)),
    )


class Tensor:
    """Of a framework that has only __dlpack__."""

    def __init__(self, address, device=0, dtype=FLOAT32, offset=0):
        self.view = DlTensor(address, CUDA, device, 0, *dtype, None, None, offset)

    def __dlpack__(self):
        return new_capsule(ctypes.addressof(self.view), TENSOR_NAME, None)


@ctypes.PYFUNCTYPE(c_int, ctypes.py_object, POINTER(DlTensor))
def _view(tensor, out):
    out[0] = tensor.view
    return 0


@ctypes.PYFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))
def _stream(device_type, device, out):
    out[0] = 0x700 + device_type * 16 + device
    return 0


class _Exchange(ctypes.Structure):
    _fields_ = (
        *(("major", c_uint32), ("minor", c_uint32), ("unused", c_void_p * 4)),
        *(("view", type(_view)), ("stream", type(_stream))),
    )


_exchange = _Exchange(major=1, view=_view, stream=_stream)


class ExchangedTensor(Tensor):
    """Of a framework that has DLPack's C interface, as PyTorch has."""

    __dlpack_c_exchange_api__ = new_capsule(ctypes.addressof(_exchange), EXCHANGE_NAME, None)


class CupyArray(Tensor):
    __module__ = "cupy"

    def __init__(self, address, device=0, dtype=FLOAT32):
        super().__init__(address, device, dtype)
        self.dtype = dtype
        self.data = types.SimpleNamespace(ptr=address, device_id=device)

    def __dlpack__(self, *, stream):
        assert stream == -1
        return super().__dlpack__()


def import_cupy(monkeypatch):
    def get_current_stream(device=0):
        return types.SimpleNamespace(ptr=0xC00 + device)

    cuda = types.SimpleNamespace(get_current_stream=get_current_stream)
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(cuda=cuda))
