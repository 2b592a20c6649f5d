"""Takes one variant through Triton's stages, as `triton.compile` does, but without its cache."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import os
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from triton import knobs
from triton._C import libtriton
from triton._C.libtriton import ir, llvm
from triton.backends.compiler import GPUTarget, Language
from triton.compiler import ASTSource, make_backend
from triton_signature import (
    Argument,
    Binding,
    RefusalError,
    bind,
    expand_descriptors,
    find_function,
    is_passed,
    suggest,
)
from triton_stages import READERS, Entry, fits, note_of, read_mlir, restore, with_note

TEXT_STAGES = ("ttir", "ttgir", "llir", "ptx", "amdgcn")
# kjit sets these itself, or they would bring in files that no key covers.
RESERVED_OPTIONS = ("arch", "backend_name", "extern_libs", "ir_override", "warp_size")
TENSOR_MEMORY_COLUMNS = {107: 576}


def target_of(arch: str) -> Any:
    if arch.startswith("gfx"):
        return GPUTarget("hip", arch, 64 if arch.startswith("gfx9") else 32)
    return GPUTarget("cuda", int(re.sub(r"\D", "", arch)), 32)


class Compile:
    """`job` has the arch, the stage that is wanted, the spec's request and its libraries."""

    def __init__(self, job: dict[str, Any]) -> None:
        self.job = job
        self.request: dict[str, Any] = job["request"]
        self.target = target_of(job["arch"])
        self.backend = make_backend(self.target)
        self.context = ir.context()
        ir.load_dialects(self.context)
        self.backend.load_dialects(self.context)
        self.chosen = dict(self.request.get("options", {}))
        for name in ("num_warps", "num_stages", "num_ctas"):
            if name in self.request:
                self.chosen[name] = self.request[name]
        self.stages: dict[str, Any] = {}
        self.metadata: dict[str, Any] = {}
        self.arguments: list[Argument] = []
        self.constants: dict[str, Any] = {}
        self.scratch_count = 2

    def configure(self, language: Any, defaults: dict[str, Any]) -> Any:
        fields = [field.name for field in dataclasses.fields(self.backend.parse_options({}))]
        known = [name for name in fields if name not in RESERVED_OPTIONS]
        for name in self.chosen.keys() - set(known):
            raise RefusalError(
                f"Triton has no option '{name}' for {self.job['arch']} (one vendor's options "
                f'go under "when"); {suggest(name, known)}'
            )
        self.chosen = {name: defaults[name] for name in known if name in defaults} | self.chosen
        given = {k: tuple(v) if isinstance(v, list) else v for k, v in self.chosen.items()}
        if self.job["debug"] or knobs.runtime.debug:
            given["debug"] = True
        given.setdefault("instrumentation_mode", knobs.compilation.instrumentation_mode)
        options = self.backend.parse_options(given | {"extern_libs": dict(self.job["extern_libs"])})
        self.metadata = {"target": self.target, **vars(options)}
        self.backend.add_stages(self.stages, options, language)
        return options

    def from_function(self, module: ModuleType) -> tuple[Any, list[str]]:
        """Returns what the first stage takes, and the stages to run."""
        function = find_function(module, self.request.get("function", ""))
        binding = bind(function, module, self.request)
        self.arguments, self.constants = binding.arguments, binding.constants
        kind = ASTSource
        if function.is_gluon():
            from triton.experimental.gluon._runtime import GluonASTSource

            kind = GluonASTSource
        source = kind(function, binding.types, binding.values, binding.attributes)
        options = self.configure(source.language, {"debug": True} if function.debug else {})
        generators = self.backend.get_codegen_implementation(options)
        modules = self.backend.get_module_map()
        code = source.make_ir(self.target, options, generators, modules, self.context)
        return code, list(self.stages)

    def from_file(self, path: Path) -> tuple[Any, list[str]]:
        stage, text = path.suffix[1:], path.read_text()
        note = note_of(text)
        is_amd = stage == "amdgcn" or (stage == "llir" and "amdgpu_kernel" in text)
        if stage in READERS and is_amd != (self.target.backend == "hip"):
            raise self.wrong_target("AMD GPUs" if is_amd else "NVIDIA GPUs")
        code: Any = text
        if stage in READERS:
            entry = READERS[stage](text)
            self.configure(Language.TRITON, note.get("options", {}))
            self.take_shape(entry, note, text)
            self.prepare_llvm()
        else:
            code = self.parse_mlir(path, text)
            entry = read_mlir(str(code))
            self.configure(Language.TRITON, note.get("options", {}))
            if stage == "ttgir":
                self.metadata["tensordesc_meta"] = code.get_tensordesc_metadata()
        if self.request.get("function", entry.symbol) != entry.symbol:
            raise RefusalError(f"its kernel is '{entry.symbol}', not '{self.request['function']}'")
        self.take_arguments(entry, note, stage)
        self.constants = self.request.get("constants", {}) | note.get("constants", {})
        for name, value in self.request.get("constants", {}).items():
            if self.constants[name] != value:
                raise RefusalError(f"it is compiled for {name} {self.constants[name]}, not {value}")
        names = list(self.stages)
        return code, names[names.index(stage) + 1 :]

    def prepare_llvm(self) -> None:
        """Triton does this on its way to LLVM IR, and its later stages count on it."""
        llvm.init_targets()
        if self.target.backend == "cuda" and hasattr(libtriton.nvidia, "set_short_ptr"):
            libtriton.nvidia.set_short_ptr()

    def wrong_target(self, made_for: str) -> RefusalError:
        return RefusalError(f'it is for {made_for}, not {self.job["arch"]}; say so in "archs"')

    def parse_mlir(self, path: Path, text: str) -> Any:
        # Operations without a location get this name, and ptxas notes the file's time.
        copy = Path(path.name)
        copy.write_text(text)
        os.utime(copy, (0, 0))
        code = ir.parse_mlir_module(str(copy), self.context)
        code.context = self.context
        if path.suffix == ".ttgir":
            made_for = re.search(r'ttg\.target"? = "(\w+:\w+)"', text)
            if made_for and made_for[1] != f"{self.target.backend}:{self.target.arch}":
                raise self.wrong_target(made_for[1])
            for option in ("num_warps", "num_ctas"):
                if value := code.get_int_attr("ttg." + option.replace("_", "-")):
                    self.check_agrees(option, value)
                    self.chosen[option] = value
        return code

    def check_agrees(self, option: str, value: int) -> None:
        if self.chosen.get(option, value) != value:
            raise RefusalError(f"it is compiled for {option} {value}, not {self.chosen[option]}")

    def take_shape(self, entry: Entry, note: dict[str, Any], text: str) -> None:
        """Fills in what the stages before LLVM IR would have worked out."""
        if entry.threads and entry.threads % self.target.warp_size == 0:
            warps = entry.threads // self.target.warp_size
            if "num_warps" in self.request and warps != note.get("num_warps"):
                self.check_agrees("num_warps", warps)
            self.metadata["num_warps"] = warps
        self.metadata["num_ctas"] = entry.cluster or self.metadata["num_ctas"]
        shared = self.request.get("shared", note.get("shared_bytes"))
        if shared is None and text.count("global_smem") > 1:
            raise RefusalError('it uses dynamic shared memory; give the bytes as "shared"')
        self.metadata["shared"] = shared or 0
        for buffer in note.get("scratch", []):
            self.metadata[buffer["name"] + "_scratch_size"] = buffer["bytes"]
            self.metadata[buffer["name"] + "_scratch_align"] = buffer["align"]

    def take_arguments(self, entry: Entry, note: dict[str, Any], stage: str) -> None:
        binding = Binding()
        for name, text in self.request.get("signature", {}).items():
            if text != "constexpr":
                binding.add(name, (), text)
        # A descriptor's members are told only by the note or the file.
        has_descriptor = any("tensordesc" in argument["type"] for argument in binding.arguments)
        stated = [] if has_descriptor else binding.arguments
        parameters = entry.parameters
        if stage in READERS:
            # Triton appends two pointers. Only its profiler reads the second.
            used = entry.used or [False, False]
            has_pointers = [parameter["type"] for parameter in parameters[-2:]] == ["*i8"] * 2
            if "scratch" in note:
                self.scratch_count = len(note["scratch"])
            elif not has_pointers or (fits(stated, parameters) if stated else used[-1]):
                self.scratch_count = 0
            elif used[-2]:
                raise RefusalError(
                    "it needs scratch memory, whose size it does not say; start from the TTGIR, "
                    "or from what `kjit inspect --stage` prints"
                )
            parameters = parameters[: len(parameters) - self.scratch_count]
        if stated and not fits(stated, parameters):
            types = ", ".join(parameter["type"] for parameter in parameters)
            raise RefusalError(f'"signature" does not fit its parameters, which are {types}')
        self.arguments = restore(stated or note.get("arguments", []), parameters, stage)

    def assemble(self, text: str) -> bytes:
        """Triton prints the report of ptxas, and on an error the whole PTX."""
        knobs.nvidia.dump_ptxas_log = True
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            cubin: bytes = self.stages["cubin"](text, self.metadata)
        for line in printed.getvalue().splitlines():
            if line.startswith("ptxas warning") or "Performance Loss" in line:
                print(line, file=sys.stderr)
        return cubin

    def launch(self) -> dict[str, Any]:
        metadata = self.metadata
        scratch = [
            {
                "name": name,
                "bytes": metadata.get(name + "_scratch_size") or 0,
                "align": metadata.get(name + "_scratch_align") or 1,
            }
            for name in ("global", "profile")
        ]
        return {
            "arguments": expand_descriptors(self.arguments, metadata.get("tensordesc_meta")),
            "constants": self.constants,
            "num_warps": metadata["num_warps"],
            "warp_size": self.target.warp_size,
            "shared_bytes": metadata.get("shared") or 0,
            "cluster": [metadata["num_ctas"], 1, 1],
            "cooperative": bool(metadata.get("launch_cooperative_grid")),
            "pdl": bool(metadata.get("launch_pdl")),
            "scratch": scratch[: self.scratch_count],
        }

    def check(self, stage: str, text: str) -> None:
        """That the record describes the code, and that Triton itself would launch it."""
        entry = READERS[stage](text)
        self.metadata["name"] = entry.symbol
        launch = self.launch()
        pointers = [{"type": "*i8"}] * self.scratch_count
        if not fits(launch["arguments"] + pointers, entry.parameters):
            count = sum(map(is_passed, launch["arguments"])) + self.scratch_count
            raise RefusalError(
                f"kjit cannot describe this kernel's launch: Triton gave it "
                f"{len(entry.parameters)} parameters, which do not match the {count} expected"
            )
        columns = self.metadata.get("tmem_size") or 0
        if columns > (most := TENSOR_MEMORY_COLUMNS.get(self.target.arch, 512)):
            raise RefusalError(f"it needs {columns} columns of tensor memory, and there are {most}")

    def run(self, source: ModuleType | Path) -> tuple[bytes, dict[str, Any]]:
        """The binary or the wanted stage, and for a binary what the index says of its kernel."""
        if isinstance(source, Path):
            stage, (code, remaining) = source.suffix[1:], self.from_file(source)
        else:
            stage, (code, remaining) = "", self.from_function(source)
        offered = [name for name in (stage, *remaining) if name in TEXT_STAGES]
        wanted = self.job["stage"] or ("ptx" if self.job["arch"].startswith("compute") else "")
        if wanted and wanted not in offered:
            raise RefusalError(
                f"it has no stage '{wanted}' for {self.job['arch']}, only {', '.join(offered)}"
            )
        while True:
            if stage in ("ptx", "amdgcn"):
                self.check(stage, code)
            if not remaining or (wanted and stage == wanted):
                break
            stage = remaining.pop(0)
            lower = self.stages[stage]
            code = self.assemble(code) if stage == "cubin" else lower(code, self.metadata)
        if wanted:
            code = with_note(str(code), stage, self.launch() | {"options": self.chosen}).encode()
        if self.job["stage"]:
            return code, {}
        return code, {"kernel": {"symbol": self.metadata["name"], "launch": self.launch()}}
