"""Builds a project with the bare compiler, as docs/manifest.md describes it and without kjit.

It knows the part of the manifest format that the generator uses.
"""

import json
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import machine
from bench.differential import contents
from bench.differential.contents import Contents
from bench.differential.project import GENERATOR, LIBRARIES, Project
from bench.differential.tools import Tools, execute
from bench.differential.tree import Tree
from bench.measure import BenchError
from bench.workspace import CUDA_ARCH, ROCM_ARCH

Spec = dict[str, Any]


@dataclass(frozen=True)
class Failure:
    message: str


# For each variant, by name.
Results = dict[str, Contents | Failure]


class _FailedError(Exception):
    """A command that a variant needs has failed."""


def _variants(manifest: Mapping[str, Any], environment: Mapping[str, str]) -> Iterator[Spec]:
    for own in manifest["specs"]:
        spec = dict(own)
        for name, values in manifest["defaults"].items():
            spec[name] = values + own.get(name, [])
        text = re.sub(r"\$\{(\w+)\}", lambda found: environment[found[1]], json.dumps(spec))
        for n in spec["matrix"]["n"]:
            yield json.loads(text.replace("{{ n }}", str(n)))


def _macros(defines: Mapping[str, Any], is_nvcc: bool) -> Iterator[str]:
    for name, value in defines.items():
        if name == "NDEBUG" and value is False:
            yield "-UNDEBUG"
            continue
        text = f"-D{name}={1 if value is None or value is True else 0 if value is False else value}"
        # An entry is one macro, and nvcc would split it.
        yield text.replace(",", "\\,") if is_nvcc else text


def _in_order(*parts: tuple[list[str], list[str]]) -> list[str]:
    """Each part is flags and the macros of `defines`, which replace and are replaced in silence."""
    words = [(word, index == 1) for part in parts for index in (0, 1) for word in part[index]]
    result: list[str] = []
    for index, (word, is_define) in enumerate(words):
        name = re.split(r"[=(]", word[2:])[0]
        later = " ".join(each for each, _ in words[index + 1 :])
        if not is_define:
            result.append(word)
        elif not re.search(rf"(^| )-[DU] ?{name}\b", later):
            result += [f"-U{name}", word]
    return result


def _base_flags(flags: list[str], is_c: bool) -> list[str]:
    """Those of the base flags, apart from -fPIC, that `flags` do not override."""
    # What follows -Xptxas and its like is for another program.
    own = re.sub(r" -X\w+ \S+", "", " " + " ".join(flags))
    base = {"-std=c++17": r" --?std[= ]", "-O3": r" -O", "-DNDEBUG": r" -[DU] ?NDEBUG\b"}
    if is_c:
        del base["-std=c++17"]
    return [flag for flag, overriding in base.items() if not re.search(overriding, own)]


class Oracle:
    """Works in a copy of the project, and repeats no command whose inputs it has seen before."""

    def __init__(self, directory: Path, tools: Tools) -> None:
        directory.mkdir()
        self._tools = tools
        self._tree = Tree(directory / "project", tools)
        self._work = directory / "work"
        self._work.mkdir()
        self._environment: dict[str, str] = {}
        self._objects: dict[object, bytes] = {}
        self._libraries: dict[object, Contents] = {}
        # The commands of each variant in the last build, as lines for a shell.
        self.commands: dict[str, list[str]] = {}
        self._log: list[str] = []

    def build(self, project: Project) -> Results:
        self._tree.update(project)
        self._environment = self._tree.environment(project)
        results: Results = {}
        for spec in _variants(project.manifest, self._environment):
            self._log = self.commands[spec["name"]] = []
            try:
                results[spec["name"]] = self._variant(project, spec)
            except _FailedError as error:
                results[spec["name"]] = Failure(str(error))
        return results

    def _variant(self, project: Project, spec: Spec) -> Contents:
        made = self._generate(spec["generate"]["command"]) if "generate" in spec else ()
        environment = tuple(project.environment.items())
        paths = [source["path"] for source in spec["sources"]]
        objects = []
        for source in spec["sources"]:
            unread = (LIBRARIES, GENERATOR, *(path for path in paths if path != source["path"]))
            files = frozenset(
                each for each in project.files.items() if not each[0].startswith(unread)
            )
            command, stub = self._compile_command(spec, source)
            key = (tuple(command), stub, environment, files, made)
            self._log.append(shlex.join(command))
            if key not in self._objects:
                self._run(command)
                self._objects[key] = (self._work / "unit.o").read_bytes()
            objects.append(self._objects[key])
        if spec["output"] == "device":
            return contents.device_code(objects[0])
        flags = spec.get("extra_ldflags", [])
        files = frozenset(each for each in project.files.items() if each[0].startswith(LIBRARIES))
        link_key = (tuple(objects), tuple(flags), environment, files)
        if link_key not in self._libraries:
            self._libraries[link_key] = self._link(objects, flags)
        return self._libraries[link_key]

    def _run(self, command: list[str], directory: Path | None = None) -> str:
        done = execute(command, directory or self._tree.root, self._environment)
        if done.returncode != 0:
            raise _FailedError(done.stderr)
        return done.stdout

    def _generate(self, command: list[str]) -> tuple[tuple[str, bytes], ...]:
        directory = self._work / "generated"
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        paths = [self._tree.root / word for word in command]
        command = [str(p) if p.is_file() else word for p, word in zip(paths, command, strict=True)]
        self._log.append(shlex.join(command))
        self._run(command, directory)
        return tuple((path.name, path.read_bytes()) for path in sorted(directory.iterdir()))

    def _compile_command(self, spec: Spec, source: Spec) -> tuple[list[str], str]:
        """The command, and the text of the file that instantiates `kernels`, which it writes."""
        compiler, path = self._tools.compiler, source["path"]
        is_nvcc, is_device, is_c = compiler == "nvcc", spec["output"] == "device", path[-2:] == ".c"
        field = {"nvcc": "extra_cuda_cflags", "hip": "extra_hip_cflags"}.get(compiler)
        flags = [f"-I{self._work}/generated"] if "generate" in spec else []
        flags += [f"-I{directory}" for directory in spec["extra_include_dirs"]]
        for directory in spec.get("extra_system_include_dirs", []):
            flags += ["-isystem", directory]
        flags += _in_order(
            (spec[field or "extra_cflags"], list(_macros(spec["defines"], is_nvcc))),
            (source.get("flags", []), list(_macros(source.get("defines", {}), is_nvcc))),
        )

        stub = ""
        if "kernels" in spec:
            stub = f'#include "{self._tree.root / path}"\n'
            for kernel in spec["kernels"]:
                stub += f"template __global__ void {kernel}(long long*, float*);\n"
            path = str(self._work / Path(path).name)
            Path(path).write_text(stub)

        if is_nvcc:
            driver = [str(self._tools.nvcc), "-ccbin", self._environment["CXX"], "-Xcompiler=-fPIC"]
            driver.append(f"-gencode=arch={CUDA_ARCH.replace('sm', 'compute')},code={CUDA_ARCH}")
            action = ["-cubin" if is_device else "-c"]
        elif compiler == "hip":
            rocm = machine.rocm()
            driver = [str(machine.hip_clang()), f"--rocm-path={rocm}", "-fPIC"]
            driver += ["-isystem", f"{rocm}/include", f"--offload-arch={ROCM_ARCH}"]
            driver.append("-Wno-unused-command-line-argument")
            action = ["--cuda-device-only", "--no-gpu-bundle-output"] if is_device else []
            action += ["-c", "-x", "hip"]
        else:
            driver = [self._environment["CXX"], "-fPIC"]
            action = ["-c", "-x", "c" if is_c else "c++"]
        output = ["-o", str(self._work / "unit.o")]
        return [*driver, *_base_flags(flags, is_c), *flags, *action, path, *output], stub

    def _link(self, objects: list[bytes], flags: list[str]) -> Contents:
        output = self._work / "library.so"
        command = [self._environment.get("CXX") or str(machine.hip_clang()), "-shared"]
        for index, data in enumerate(objects):
            command.append(str(self._work / f"{index}.o"))
            Path(command[-1]).write_bytes(data)
        # No generated project leaves a symbol to the process that loads it.
        command += [*flags, *self._runtime(), "-Wl,-z,defs,--trace", "-o", str(output)]
        self._log.append(shlex.join(command))
        opened = re.findall(r"[^\s(]+\.so\b", self._run(command))
        paths = [(self._tree.root / name).resolve() for name in opened]
        directories = [path.parent for path in paths if path.is_relative_to(self._tree.root)]
        found = contents.library(output, self._tools, directories)
        if contents.LOAD_ERROR in found:
            raise BenchError(f"the bare compiler's library does not load: {found}")
        return found

    def _runtime(self) -> list[str]:
        """Flags that link the GPU runtime."""
        if self._tools.compiler == "nvcc":
            root, name = self._tools.nvcc.resolve().parents[1], "libcudart.so*"
        elif self._tools.compiler == "hip":
            root, name = machine.rocm(), "libamdhip64.so*"
        else:
            return []
        for directory in ("lib64", "lib", "lib/*-linux-gnu"):
            for path in root.glob(f"{directory}/{name}"):
                return [str(path), f"-Wl,-rpath,{path.resolve().parent}"]
        raise BenchError(f"there is no {name} in {root}")
