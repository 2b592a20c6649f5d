"""All use of FlashInfer's internals: its default set of specs, and their whole command lines."""

import functools
import importlib.metadata
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from . import FLASHINFER_VERSION, Error
from .archs import gencode_arch
from .module import Module


@dataclass(frozen=True)
class DefaultSet:
    specs: list[Any]
    """FlashInfer's own `JitSpec` objects."""
    need_downloads: list[str]
    """Modules that were left out, by the name of their generator."""


@dataclass(frozen=True)
class _LeftOut:
    """Takes a spec's place in FlashInfer's list, of which that reads only the name."""

    name: str


def check_version() -> None:
    install = f"pip install flashinfer-python=={FLASHINFER_VERSION}"
    try:
        found = importlib.metadata.version("flashinfer-python")
    except importlib.metadata.PackageNotFoundError:
        raise Error(f"{sys.executable} has no FlashInfer; run: {install}", 3) from None
    if found.partition("+")[0] != FLASHINFER_VERSION:
        raise Error(
            f"FlashInfer {found} is installed, but this exporter serves {FLASHINFER_VERSION}; "
            f"run: {install}",
            3,
        )


def load_default_set(archs: Sequence[str], work: Path, allow_downloads: bool) -> DefaultSet:
    """Runs FlashInfer's generators, which write under `work`/generated.

    FlashInfer reads its architectures on import and memoises specs: call this once in a process.
    """
    check_version()
    if "flashinfer" in sys.modules:
        raise Error("FlashInfer is already imported, so its architectures can no longer be set")
    os.environ["FLASHINFER_CUDA_ARCH_LIST"] = " ".join(archs)
    os.environ.setdefault("FLASHINFER_LOGGING_LEVEL", "warning")
    # FlashInfer would turn CC into -ccbin, but the host compiler is kjit's to choose and to key.
    os.environ.pop("CC", None)
    if not allow_downloads:
        os.environ["FLASHINFER_NO_DOWNLOAD"] = "1"
    try:
        return _generate(work)
    except ImportError as error:
        raise Error(f"cannot import FlashInfer: {error}", 3) from error
    except (AssertionError, RuntimeError) as error:
        raise Error(f"FlashInfer cannot generate its modules: {error}", 1) from error


def _generate(work: Path) -> DefaultSet:
    aot = import_module("flashinfer.aot")
    aot.jit_env.FLASHINFER_GEN_SRC_DIR = work / "generated"
    aot.jit_env.FLASHINFER_JIT_DIR = work / "cached_ops"
    for name, generator in list(vars(aot).items()):
        if re.fullmatch(r"gen_\w+_module(_\w+)?", name):
            setattr(aot, name, functools.partial(_unless_download, name, generator))

    config = aot.get_default_config()
    specs = aot.gen_all_modules(
        sm_capabilities=aot.detect_sm_capabilities(),
        **{key if key.startswith("add_") else f"{key}_": value for key, value in config.items()},
    )
    return DefaultSet(
        specs=[spec for spec in specs if not isinstance(spec, _LeftOut)],
        need_downloads=[spec.name for spec in specs if isinstance(spec, _LeftOut)],
    )


def _unless_download(name: str, generator: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return generator(*args, **kwargs)
    except RuntimeError as error:
        if "FLASHINFER_NO_DOWNLOAD" not in str(error):
            raise
        return _LeftOut(name.removeprefix("gen_").replace("_module", ""))


def describe(spec: Any) -> Module:
    """Adds to a spec's fields the flags that FlashInfer adds only as it writes a ninja file."""
    cpp_ext = import_module("flashinfer.jit.cpp_ext")
    common = cpp_ext.build_common_cflags(cpp_ext.get_cuda_path(), spec.extra_include_dirs)
    common = [flag for flag in common if "$cuda_home" not in flag]
    defines = [flag for flag in common if not flag.startswith(("-I", "-isystem "))]

    def arguments(flags: list[str]) -> list[str]:
        # FlashInfer's flags are shell text: one may hold quotes, or two arguments.
        return shlex.split(" ".join(flags).replace("$common_cflags", " ".join(defines)))

    cuda_cflags = arguments(cpp_ext.build_cuda_cflags(common, spec.extra_cuda_cflags))
    gencodes = [flag for flag in cuda_cflags if flag.startswith("-gencode")]
    return Module(
        name=spec.name,
        sources=_ordered_sources(spec.sources),
        archs=tuple(dict.fromkeys(map(gencode_arch, gencodes))),
        include_dirs=_directories(common, "-I"),
        system_include_dirs=_directories(common, "-isystem "),
        cflags=tuple(arguments(cpp_ext.build_cflags(common, spec.extra_cflags))),
        cuda_cflags=tuple(flag for flag in cuda_cflags if flag not in gencodes),
        ldflags=_ldflags(cpp_ext, spec),
        needs_device_linking=spec.needs_device_linking,
    )


def _directories(flags: Iterable[str], option: str) -> tuple[Path, ...]:
    paths = (Path(flag.removeprefix(option)) for flag in flags if flag.startswith(option))
    return tuple(dict.fromkeys(paths))


def _ordered_sources(sources: Sequence[Path]) -> tuple[Path, ...]:
    """FlashInfer lists its MoE kernels in directory order, which differs between machines."""
    listed = [path.resolve() for path in sources if not path.name.endswith(".generated.cu")]
    scanned = [path.resolve() for path in sources if path.name.endswith(".generated.cu")]
    return (*listed, *sorted(scanned))


def _ldflags(cpp_ext: Any, spec: Any) -> tuple[str, ...]:
    ninja = cpp_ext.generate_ninja_build_for_op(spec.name, [], None, None, spec.extra_ldflags, None)
    (line,) = re.findall(r"^ldflags = (.*)$", ninja.replace("$\n", ""), re.MULTILINE)
    added_by_kjit = ("-shared", "-L$cuda_home/lib64", "-L$cuda_home/lib64/stubs", "-lcudart")
    return tuple(flag for flag in shlex.split(line) if flag not in added_by_kjit)
