"""One state of a generated project: all that a build of it depends on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

HOST_COMPILERS = ("g++", "clang++")
COMPILERS = (*HOST_COMPILERS, "nvcc", "hip")

MANIFEST = "kjit.json"
# Only the linker reads the first of these directories, and only the generator reads the second.
LIBRARIES = "libs/"
GENERATOR = "generator/"


@dataclass(frozen=True)
class Symlink:
    target: str


@dataclass(frozen=True)
class Compiled:
    """A link input whose function `linked` returns `value`. A thin archive refers to `member.o`."""

    form: Literal["object", "archive", "thin", "shared"]
    value: int


@dataclass(frozen=True)
class Precompiled:
    """A GCC precompiled header of this C++ text."""

    text: str


# Text that starts with "#!" is executable.
File = str | Symlink | Compiled | Precompiled


@dataclass(frozen=True)
class Project:
    manifest: Mapping[str, Any]
    files: Mapping[str, File]
    # ${ROOT} in a value stands for the project's directory, and ROOT itself is always set.
    environment: Mapping[str, str]
