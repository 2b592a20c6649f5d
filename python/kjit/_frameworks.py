"""Tensors and streams of frameworks that the program has imported. None is imported from here."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from kjit._errors import UsageError


def _torch_stream(device: int | None) -> int:
    return int(sys.modules["torch"].cuda.current_stream(device).cuda_stream)


def _cupy_stream(device: int | None) -> int:
    current = sys.modules["cupy"].cuda.get_current_stream
    return int((current() if device is None else current(device)).ptr)


class Adapter(NamedTuple):
    """How to read tensors that lack DLPack's C interface, and a device's stream."""

    to_capsule: Callable[[Any], object]
    current_stream: Callable[[int], int]
    is_cupy: bool = False


def adapter(kind: type) -> Adapter:
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if "torch" in packages:
        # Tensor.__dlpack__ takes microseconds, and refuses a tensor that needs a gradient.
        native = sys.modules["torch"]._C
        stream = getattr(native, "_cuda_getCurrentRawStream", _torch_stream)
        return Adapter(native._to_dlpack, stream)
    if "cupy" in packages:
        # -1 waives synchronisation, which a launch on the producer's own stream does not need.
        return Adapter(lambda tensor: tensor.__dlpack__(stream=-1), _cupy_stream, is_cupy=True)
    # Any other producer makes the default stream wait for its work.
    return Adapter(lambda tensor: tensor.__dlpack__(), lambda device: 0)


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
