"""Describes this interpreter's Triton for the vendor in argv[1], as JSON in the file `probe`.

It runs on any Python 3, with or without Triton, and then reports `problem`.
"""

from __future__ import annotations

import json
import mmap
import os
import re
import site
import struct
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

OLDEST, NEWEST = (3, 6), (3, 9)
SUPPORTED = f"{OLDEST[0]}.{OLDEST[1]} to {NEWEST[0]}.{NEWEST[1]}"
# Nothing in these takes part in a compile.
IDLE = {"__pycache__", "include", "instrumentation", "plugins", "profiler", "libproton.so"}


def import_path() -> list[str]:
    """Without the standard library, whose modules no key covers."""
    library = Path(sysconfig.get_path("stdlib"))
    own = (library, library / "lib-dynload")
    return [
        entry
        for entry in sys.path
        if Path(entry) not in own and not re.search(r"/python\d+t?\.zip$", entry)
    ]


def package_files(package: Path, other_vendor: str) -> dict[str, str]:
    files = {}
    for directory, folders, names in os.walk(package, followlinks=True):
        folders[:] = [
            name
            for name in folders
            if name not in IDLE
            and not name.startswith("cupti")
            and Path(directory, name) != package / "backends" / other_vendor
        ]
        for path in (Path(directory, name) for name in names if name not in IDLE):
            if path.suffix in (".py", ".so", ".bc", ".ll"):
                files[str(path.relative_to(package))] = str(path)
    return files


def describe_cuda(answer: dict[str, Any]) -> None:
    from triton import knobs
    from triton.backends.nvidia.compiler import get_ptxas

    ptxas = os.path.abspath(knobs.nvidia.ptxas.path)
    try:
        newer = os.path.abspath(knobs.nvidia.ptxas_blackwell.path)
    except RuntimeError:
        # conda-forge's Triton has no ptxas of its own, and a toolkit has only one.
        newer = knobs.nvidia.ptxas_blackwell = ptxas
    answer["variables"] = {"TRITON_PTXAS_PATH": ptxas, "TRITON_PTXAS_BLACKWELL_PATH": newer}
    answer["files"].update(answer["variables"])
    for program in sorted({ptxas, newer}):
        text = subprocess.check_output([program, "--help"], text=True)
        for number in sorted({int(found) for found in re.findall(r"'sm_(\d+)", text)}):
            suffix = f"{number}a" if number >= 90 else str(number)
            if number >= 70 and os.path.abspath(get_ptxas(number).path) == program:
                answer["archs"] += ["sm_" + suffix, "compute_" + suffix]


def describe_rocm(answer: dict[str, Any]) -> None:
    """Triton has no call that lists its processors, but its LLVM holds their names."""
    from triton._C import libtriton

    with open(libtriton.__file__, "rb") as file:
        image = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    table, size, count, names = struct.unpack_from("<Q10xHHH", image, 0x28)
    sections = [struct.unpack_from("<I20xQQ", image, table + i * size) for i in range(count)]
    for name, offset, length in sections:
        start = sections[names][1] + name
        if image[start : start + 8] == b".rodata\0":
            found = re.findall(rb"(gfx(?:9|1\d)\d[0-9a-f])\0", image[offset : offset + length])
            answer["archs"] = sorted({arch.decode() for arch in found})


def describe(vendor: str, answer: dict[str, Any]) -> str:
    """Returns why this interpreter will not do, or nothing."""
    try:
        import triton
    except ModuleNotFoundError as error:
        if error.name == "triton":
            return "has no Triton"
        raise
    if triton.__file__ is None:
        return "has no Triton"
    answer["files"] = {"__init__.py": triton.__file__}
    version = answer["version"] = getattr(triton, "__version__", "of unknown version")
    if not OLDEST <= tuple(map(int, re.findall(r"\d+", version)[:2])) <= NEWEST:
        return f"has Triton {version}, and kjit supports {SUPPORTED}"
    other = "amd" if vendor == "cuda" else "nvidia"
    answer["files"] = package_files(Path(triton.__file__).parent, other)
    (describe_cuda if vendor == "cuda" else describe_rocm)(answer)
    return ""


def main() -> None:
    if sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]
    answer: dict[str, Any] = {
        "python": sys.executable,
        "path": import_path(),
        "sites": [*site.getsitepackages(), site.getusersitepackages()],
        "files": {},
        "variables": {},
        "archs": [],
    }
    try:
        answer["problem"] = describe(sys.argv[1], answer)
    except Exception as error:
        answer["problem"] = f"cannot use its Triton: {type(error).__name__}: {error}"
    Path("probe").write_text(json.dumps(answer))


main()
