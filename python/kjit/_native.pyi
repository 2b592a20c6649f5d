from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Shape: TypeAlias = int | Sequence[int]

version: str

class Loader:
    def __init__(
        self,
        aot: list[str] | None,
        sites: list[str] | None,
        cache_dir: str | None,
        record: str | None,
        python: str | None,
        max_modules: int,
        jobs: int,
        no_jit: bool,
    ) -> None: ...
    def forget(self) -> None: ...
    def close(self) -> None: ...

class _Launchable:
    def __call__(
        self,
        *args: object,
        grid: _Shape,
        block: _Shape | None = None,
        cluster: _Shape | None = None,
        shared_bytes: int = 0,
        stream: object = None,
        device: int | None = None,
        pdl: bool = False,
        cooperative: bool = False,
    ) -> None: ...

class Kernel(_Launchable):
    @property
    def name(self) -> str: ...
    @property
    def symbol(self) -> str: ...
    @property
    def registers(self) -> int: ...
    @property
    def shared_bytes(self) -> int: ...
    @property
    def param_sizes(self) -> list[int]: ...
    @property
    def handle(self) -> int: ...
    @property
    def _launch(self) -> str: ...

class Module(_Launchable):
    def __init__(
        self,
        loader: Loader,
        name: str | None = None,
        params: str | None = None,
        manifest: str | None = None,
        spec: str | None = None,
        source: str | None = None,
        headers: str | None = None,
        arch: str | None = None,
        background: bool = False,
    ) -> None: ...
    def wait(self, timeout: float | None = None) -> bool: ...
    def kernel(self, name: str | None = None) -> Kernel: ...
    def address(self, name: str, /) -> int: ...
    @property
    def kernels(self) -> list[Kernel]: ...
    @property
    def name(self) -> str: ...
    @property
    def arch(self) -> str: ...
    @property
    def origin(self) -> str: ...
    @property
    def path(self) -> str: ...
    @property
    def is_library(self) -> bool: ...
    @property
    def _uses_tvm_ffi(self) -> bool: ...
    @property
    def _params(self) -> str: ...

def memoize(function: _Function, memory: dict[bytes, Any], capacity: int, /) -> _Function: ...
def read_tensor(value: object, /) -> tuple[int, int | None] | None: ...
def add_hooks(function: Callable[..., None], /) -> int: ...
def remove_hooks(identity: int, /) -> None: ...
