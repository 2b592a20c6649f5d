import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from kjit import _native


class Launch(NamedTuple):
    """A launch as the driver gets it."""

    module: str
    kernel: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int
    stream: int
    failed: bool


Hook = Callable[[Launch], object]


@contextlib.contextmanager
def hooks(before: Hook | None = None, after: Hook | None = None) -> Iterator[None]:
    """Calls the functions around every launch in the process, on the launching thread.

    An exception in one is printed, and does not stop the launch.
    """
    pair = [before, after]

    def call(is_after: bool, *fields: Any) -> None:
        if (hook := pair[is_after]) is not None:
            hook(Launch(*fields))

    identity = _native.add_hooks(call)
    try:
        yield
    finally:
        _native.remove_hooks(identity)
        pair[:] = None, None
