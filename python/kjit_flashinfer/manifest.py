"""Writes modules as a kjit manifest, with the generated sources that they use beside it."""

import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from . import Error
from .module import Module
from .unity import unity_for

MANIFEST = "flashinfer.json"
GENERATED = "generated"

_EXPANDED_BY_KJIT = re.compile(r"\{[{%#]|\$\{|^##")
_GLOB = re.compile(r"[*?[]")


def check_destination(out: Path) -> None:
    """An export replaces `out`/generated, so that must come from an earlier export."""
    if (out / GENERATED).exists() and not (out / MANIFEST).is_file():
        raise Error(f"{out / GENERATED} is not from an earlier export; choose another --out")


def write_manifest(modules: Sequence[Module], work: Path, out: Path) -> Path:
    """Replaces the export in `out`. `work` is where FlashInfer's generators wrote."""
    check_destination(out)
    specs = [_spec(module, work) for module in modules]
    out.mkdir(parents=True, exist_ok=True)
    manifest = out / MANIFEST
    manifest.write_text(json.dumps({"version": 1, "specs": specs}, indent=1) + "\n")
    _copy_generated(modules, work / GENERATED, out / GENERATED)
    return manifest


def _spec(module: Module, work: Path) -> dict[str, object]:
    def paths(items: Sequence[Path]) -> list[str]:
        return [str(p.relative_to(work) if p.is_relative_to(work) else p) for p in items]

    unity = unity_for(module)
    grouped = unity.group if unity else ()
    lists = {
        # Order matters within a group, so the sources are listed as they are merged.
        "sources": paths(list(dict.fromkeys([*grouped, *module.sources]))),
        "archs": list(module.archs),
        "extra_include_dirs": paths(module.include_dirs),
        "extra_system_include_dirs": paths(module.system_include_dirs),
        "extra_cflags": list(module.cflags),
        "extra_cuda_cflags": list(module.cuda_cflags),
        "extra_ldflags": list(module.ldflags),
    }
    for field, texts in lists.items():
        for text in texts:
            if _EXPANDED_BY_KJIT.search(text) or (field == "sources" and _GLOB.search(text)):
                raise Error(f"{module.name}: kjit would expand '{text}' in {field}")

    spec: dict[str, object] = {"name": module.name, **lists}
    if module.needs_device_linking:
        spec["needs_device_linking"] = True
    if unity:
        spec["unity"] = {"groups": [[path.name for path in grouped]], "apart": list(unity.apart)}
    return spec


def _copy_generated(modules: Sequence[Module], source: Path, destination: Path) -> None:
    """Copies whole top-level entries, as the headers beside a source are listed nowhere."""
    used: set[Path] = set()
    for module in modules:
        for path in (*module.sources, *module.include_dirs):
            if path == source:
                used.update(source.iterdir())
            elif path.is_relative_to(source):
                used.add(source / path.relative_to(source).parts[0])
    if destination.exists():
        shutil.rmtree(destination)
    destination.mkdir()
    for entry in used:
        copy = shutil.copytree if entry.is_dir() else shutil.copy
        copy(entry, destination / entry.name)
