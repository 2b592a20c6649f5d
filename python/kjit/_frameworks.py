"""Tensors and streams of frameworks that the program has imported. None is imported from here."""

import sys
from collections.abc import Callable
from typing import Any

from kjit._errors import UsageError


def _torch_stream(device: int | None) -> int:
    return int(sys.modules["torch"].cuda.current_stream(device).cuda_stream)


def _cupy_stream(device: int | None) -> int:
    return int(sys.modules["cupy"].cuda.get_current_stream(-1 if device is None else device).ptr)


def adapter(kind: type) -> tuple[Callable[[Any], object], Callable[[int], int]]:
    """For tensors without DLPack's C interface: how to get a capsule, and a device's stream."""
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if "torch" in packages:
        # Tensor.__dlpack__ takes microseconds, and refuses a tensor that needs a gradient.
        native = sys.modules["torch"]._C
        return native._to_dlpack, getattr(native, "_cuda_getCurrentRawStream", _torch_stream)
    if "cupy" in packages:
        # -1 waives synchronisation, which a launch on the producer's own stream does not need.
        return lambda tensor: tensor.__dlpack__(stream=-1), _cupy_stream
    # Any other producer makes the default stream wait for its work.
    return lambda tensor: tensor.__dlpack__(), lambda device: 0


def ambient_stream(device: int | None) -> int:
    """The current stream where no tensor tells whose it is."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        return _torch_stream(device)
    return _cupy_stream(device) if "cupy" in sys.modules else 0


def handle_of(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    for name in ("cuda_stream", "ptr"):
        if hasattr(stream, name):
            return int(getattr(stream, name))
    raise UsageError(f"stream must be a PyTorch or CuPy stream or a handle, not {stream!r}")
