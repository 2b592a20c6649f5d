"""The command line. Results go to stdout, and all else to stderr."""

import argparse
import contextlib
import os
import shlex
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import FLASHINFER_VERSION, Error
from .archs import parse_archs
from .manifest import check_destination, write_manifest
from .module import select
from .package import write_package
from .upstream import describe, load_default_set


def _say(message: str) -> None:
    print(f"kjit_flashinfer: {message}", file=sys.stderr)


def _export(options: argparse.Namespace) -> None:
    archs = parse_archs(options.arch or [os.environ.get("FLASHINFER_CUDA_ARCH_LIST", "")])
    if not options.list:
        if options.out is None:
            raise Error("export needs --out DIR, or --list")
        check_destination(options.out)

    with tempfile.TemporaryDirectory(prefix="kjit-flashinfer-") as scratch:
        work = Path(scratch).resolve()
        with contextlib.redirect_stdout(sys.stderr):
            default_set = load_default_set(archs, work, options.allow_downloads)
        for name in default_set.need_downloads:
            _say(f"left out {name}: it needs a download, which --allow-downloads permits")
        modules = select([describe(spec) for spec in default_set.specs], options.only)
        if options.list:
            print("\n".join(module.name for module in modules))
            return
        manifest = write_manifest(modules, work, options.out)

    # Some modules fix their own target, such as sm_100f in a build for 10.0a.
    targets = ",".join(sorted({arch for module in modules for arch in module.archs}))
    units = sum(len(module.sources) for module in modules)
    _say(f"exported {len(modules)} modules of {units} units")
    _say(f"build them with: kjit build {shlex.quote(str(manifest))} --arch {targets}")
    print(manifest)


def _package(options: argparse.Namespace) -> None:
    print(write_package(options.kjit_out, options.into))
    _say(f"FlashInfer loads these modules where {options.into} is on PYTHONPATH")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kjit_flashinfer", description=f"Build FlashInfer {FLASHINFER_VERSION} with kjit."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    export = commands.add_parser("export", help="write FlashInfer's default set as a manifest")
    export.set_defaults(run=_export)
    export.add_argument(
        "--arch",
        action="append",
        metavar="LIST",
        help="targets, such as 9.0a or sm_80,sm_90a (default: FLASHINFER_CUDA_ARCH_LIST)",
    )
    export.add_argument("--out", type=Path, metavar="DIR", help="where the export goes")
    export.add_argument(
        "--only", action="extend", nargs="+", default=[], metavar="GLOB", help="module names"
    )
    export.add_argument("--list", action="store_true", help="print the names and write nothing")
    export.add_argument(
        "--allow-downloads", action="store_true", help="let FlashInfer download headers"
    )

    package = commands.add_parser("package", help="write the flashinfer_jit_cache package")
    package.set_defaults(run=_package)
    package.add_argument("kjit_out", type=Path, metavar="KJIT_OUT", help="kjit's --out directory")
    package.add_argument(
        "--into", type=Path, required=True, metavar="DIR", help="a directory on Python's path"
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        options.run(options)
    except (Error, OSError) as error:
        _say(f"error: {error}")
        return error.status if isinstance(error, Error) else 1
    return 0
