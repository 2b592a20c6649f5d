"""Imports a kernel's module, and notes every file that this reads or looks for in vain."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import triton

SUFFIXES = importlib.machinery.all_suffixes()
# Audit events after which code may know anything.
REACHES_OUT = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "socket.connect")


def is_under(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path


def is_standard(path: str) -> bool:
    library = os.path.dirname(os.__file__)
    return (is_under(path, library) and not is_installed(path + "/")) or (
        path.endswith(".zip") and os.path.dirname(path) == os.path.dirname(library)
    )


class Watcher:
    """`roots` gives the directory of each logical name. `hidden` variables were withheld."""

    def __init__(self, roots: dict[str, str], hidden: set[str]) -> None:
        self.roots = [
            (name, form) for name, path in roots.items() for form in (path, os.path.realpath(path))
        ]
        self.roots.sort(key=lambda root: (root[0].startswith("site"), -len(root[1])))
        self.hidden = hidden
        self.ignored = ["/proc", "/sys", os.getcwd(), os.path.dirname(triton.__file__)]
        self.opened: set[str] = set()
        self.listed: set[str] = set()
        self.unknown: set[str] = set()
        self.lookups: list[tuple[str, list[str]]] = []
        self.watching = False

    def start(self) -> None:
        self.watching = True
        sys.meta_path.insert(0, self)
        sys.addaudithook(self.audit)
        self.distrust_bytecode()
        self.report_hidden_variables()
        for name in ("stat", "lstat", "access"):
            self.watch_looks(name)

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> None:
        self.lookups.append((name, list(sys.path if path is None else path)))

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self.watching:
            return
        if event == "open" and arguments[2] & os.O_ACCMODE == os.O_RDONLY:
            self.note(self.opened, arguments[0])
        elif event in ("os.listdir", "os.scandir") and self.own_caller():
            self.note(self.listed, arguments[0] or ".")
        elif event in REACHES_OUT and (file := self.own_caller()):
            self.unknown.add(f"{file} calls {event}")

    @staticmethod
    def note(paths: set[str], path: Any) -> None:
        if not isinstance(path, int):
            paths.add(os.path.join(os.getcwd(), os.fsdecode(path)))

    def own_caller(self) -> str:
        """The file that called the standard library, unless it is a package's or an import's."""
        frame: Any = sys._getframe(2)
        while frame and "importlib" not in (file := frame.f_code.co_filename):
            if not is_standard(file) and not file.startswith("<frozen"):
                return file if self.matters(file) and not is_installed(file) else ""
            frame = frame.f_back
        return ""

    def watch_looks(self, name: str) -> None:
        """No audit event tells of these, which os.path.exists and its like call."""
        look = getattr(os, name)

        def watched(path: Any, *arguments: Any, **named: Any) -> Any:
            if self.watching and self.own_caller():
                self.note(self.opened, path)
            return look(path, *arguments, **named)

        setattr(os, name, watched)

    @staticmethod
    def distrust_bytecode() -> None:
        """Python takes a .pyc for current if its source has the same size and second."""
        loader: Any = importlib.machinery.SourceFileLoader
        cached = loader.get_code

        def get_code(self: Any, name: str) -> Any:
            if is_installed(self.path) or is_standard(self.path):
                return cached(self, name)
            return self.source_to_code(self.get_data(self.path), self.path)

        loader.get_code = get_code

    def report_hidden_variables(self) -> None:
        mapping: Any = type(os.environ)
        lookup = mapping.__getitem__

        def get(environ: Any, name: str) -> Any:
            frame = sys._getframe(1)
            while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc"):
                frame = frame.f_back
            file = frame.f_code.co_filename
            if name in self.hidden and not is_installed(file) and self.matters(file):
                self.hidden.remove(name)
                print(
                    f"{file}:{frame.f_lineno}: warning: {name} is hidden from this code; "
                    f'pass it with "env": {{"{name}": "${{{name}}}"}} under "triton"',
                    file=sys.stderr,
                )
            return lookup(environ, name)

        mapping.__getitem__ = get

    def matters(self, path: str) -> bool:
        """Triton's own files are part of the toolchain's identity."""
        return (
            path.startswith("/")
            and "/__pycache__/" not in path
            and not is_standard(path)
            and not any(is_under(path, directory) for directory in self.ignored)
        )

    def logical(self, path: str) -> str:
        path = os.path.realpath(path) if "/../" in path else os.path.normpath(path)
        for name, directory in self.roots:
            if is_under(path, directory):
                return os.path.normpath(os.path.join(name, os.path.relpath(path, directory)))
        return path

    def passed_over(self, name: str, directories: list[str], files: set[str]) -> set[str]:
        """Where a new file would take the place of a module, or supply a missing one."""
        origin = vars(sys.modules.get(name, sys)).get("__file__") or ""
        if name in sys.builtin_module_names or ("." in name and is_installed(origin)):
            return set()
        places = set()
        for directory in directories:
            stem = os.path.join(os.path.abspath(directory), name.rpartition(".")[2])
            if os.path.isfile(directory):
                files.add(directory)
                continue
            places.add(stem)
            for form in (stem + "/__init__", stem) if os.path.isdir(stem) else (stem,):
                for candidate in (form + suffix for suffix in SUFFIXES):
                    if candidate == origin:
                        return places
                    places.add(candidate)
        return places

    def finish(self) -> dict[str, list[str]]:
        """By logical path, or by absolute path for what lies under no root."""
        self.watching = False
        files = {path for path in self.opened if os.path.isfile(path)}
        absent = {path for path in self.opened | self.listed if not os.path.exists(path)}
        present = {path for path in self.opened if os.path.isdir(path)}
        for name, directories in self.lookups:
            absent |= self.passed_over(name, directories, files)
            origin = vars(sys.modules.get(name, sys)).get("__file__")
            if isinstance(origin, str) and os.path.isfile(origin):
                files.add(origin)
        # A module whose import failed is known only by its bytecode.
        for path in self.opened:
            if "/__pycache__/" in path and path.endswith(".pyc") and os.path.isfile(path):
                files.update(filter(os.path.isfile, [importlib.util.source_from_cache(path)]))
        kinds = {"files": files, "absent": absent - files, "present": present}
        return {"unknown": sorted(self.unknown)} | {
            kind: sorted({self.logical(path) for path in paths if self.matters(path)})
            for kind, paths in (kinds | {"listed": self.listed - absent}).items()
        }


def import_file(path: str) -> ModuleType:
    name = os.path.basename(path).removesuffix(".py").replace(".", "_")
    if name in sys.modules or name in sys.stdlib_module_names:
        name += "_"
    loader = importlib.machinery.SourceFileLoader(name, path)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def import_from_package(name: str) -> ModuleType:
    """A package's __init__.py often needs PyTorch or a GPU where its kernels' files do not.

    One that fails is left out: the package is then there, but empty.
    """
    parts = name.split(".")
    for package in (".".join(parts[:count]) for count in range(1, len(parts))):
        spec = importlib.util.find_spec(package)
        try:
            importlib.import_module(package)
        except Exception as error:
            if spec is None or spec.submodule_search_locations is None:
                raise
            if not isinstance(error, ModuleNotFoundError):
                print(f"{spec.origin}: warning: left out, since {error!r}", file=sys.stderr)
            sys.modules[package] = importlib.util.module_from_spec(spec)
    for child, module in list(sys.modules.items()):
        parent, _, last = child.rpartition(".")
        if name.startswith(parent + ".") and parent in sys.modules:
            vars(sys.modules[parent]).setdefault(last, module)
    return importlib.import_module(name)
