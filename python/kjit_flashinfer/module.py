"""One FlashInfer module as plain values."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from . import Error


@dataclass(frozen=True)
class Module:
    """Flags hold one argument each, without targets, include paths or the toolkit's own."""

    name: str
    sources: tuple[Path, ...]
    archs: tuple[str, ...]
    include_dirs: tuple[Path, ...]
    system_include_dirs: tuple[Path, ...]
    cflags: tuple[str, ...]
    cuda_cflags: tuple[str, ...]
    ldflags: tuple[str, ...]
    needs_device_linking: bool


def select(modules: Sequence[Module], globs: Sequence[str]) -> list[Module]:
    """Returns the modules that match any glob, or all for no glob. Each glob must match."""
    for glob in globs:
        if not any(fnmatchcase(module.name, glob) for module in modules):
            raise Error(f"no module matches '{glob}'; --list prints the names")
    return [m for m in modules if not globs or any(fnmatchcase(m.name, glob) for glob in globs)]
