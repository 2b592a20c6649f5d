"""What the features add to, and how that becomes a main source and a manifest."""

from dataclasses import dataclass, field
from typing import Any

from bench.differential.project import HOST_COMPILERS, File, Project

# Without the vendors' runtime headers a GPU compile takes a fifth of the time.
_WITHOUT_RUNTIME = {"nvcc": ["-D__CUDA_RUNTIME_H__"], "hip": ["-nogpuinc", "-nogpulib"]}
_QUALIFIERS = "".join(
    f"#undef __{name}__\n#define __{name}__ __attribute__(({name}))\n"
    for name in ("global", "device", "host", "constant", "shared")
)
_FLAGS_FIELD = {"nvcc": "extra_cuda_cflags", "hip": "extra_hip_cflags"}


@dataclass(frozen=True)
class Shape:
    """What stays the same through all edits of a project."""

    compiler: str
    extension: str
    output: str
    # Whether it does without the GPU runtime's headers, or the host's standard libraries.
    lean: bool
    variants: int
    # Whether a second spec builds the same sources.
    twin: bool

    @property
    def gpu(self) -> bool:
        return self.compiler not in HOST_COMPILERS


@dataclass
class Draft:
    shape: Shape
    files: dict[str, File] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    main: str = ""

    # Parts of the main source, in order. `statements` work on `int x`; `kernel` is the body of
    # `template <int K> k(long long* out, float* f)`.
    includes: list[str] = field(default_factory=list)
    declarations: list[str] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)
    kernel: list[str] = field(default_factory=list)
    # What the library reports and the kernel stores: an expression, and the macro that it needs.
    shown: list[tuple[str, str | None]] = field(default_factory=list)

    # Parts of the manifest. `defaults` come before the spec's own flags.
    fields: dict[str, Any] = field(default_factory=dict)
    other_sources: list[Any] = field(default_factory=list)
    include_dirs: list[str] = field(default_factory=list)
    default_flags: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    source_flags: list[str] = field(default_factory=list)
    twin_flags: list[str] = field(default_factory=list)
    link_flags: list[str] = field(default_factory=list)
    defines: dict[str, Any] = field(default_factory=dict)
    source_defines: dict[str, Any] = field(default_factory=dict)

    def show(self, *expressions: str, given: str | None = None) -> None:
        self.shown += [(expression, given) for expression in expressions]

    def show_macros(self, *names: str) -> None:
        self.shown += [(name, name) for name in names]

    def function(self, name: str) -> str:
        """The start of a function that has this symbol in C and C++ alike."""
        return f"int {name}(void)" if self.shape.extension == ".c" else f'extern "C" int {name}()'

    def project(self) -> Project:
        shape = self.shape
        files = self.files | {self.main: self._main_source()}
        default_flags, link_flags = self.default_flags, self.link_flags
        if shape.gpu:
            runtime = "#include <hip/hip_runtime.h>\n" if shape.compiler == "hip" else ""
            files["code/runtime.h"] = _QUALIFIERS if shape.lean else runtime
        if shape.lean and shape.gpu:
            default_flags = [*_WITHOUT_RUNTIME[shape.compiler], *default_flags]
        elif shape.lean:
            link_flags = ["-nostdlib", *link_flags]
        if shape.compiler == "nvcc" and shape.output == "library":
            default_flags = ["--no-compress", *default_flags]

        flags = _FLAGS_FIELD.get(shape.compiler, "extra_cflags")
        main = {"path": self.main, "flags": self.source_flags, "defines": self.source_defines}
        defaults = {flags: default_flags, "extra_include_dirs": self.include_dirs}
        spec = {
            "name": "m{{ n }}",
            "output": shape.output,
            "sources": [main, *self.other_sources],
            flags: self.flags,
            "defines": self.defines,
            **({"extra_ldflags": link_flags} if link_flags else {}),
            **self.fields,
        }
        twin = {"name": "twin{{ n }}", "matrix": {"n": [1]}, flags: self.flags + self.twin_flags}
        specs = [spec, spec | twin] if shape.twin else [spec]
        manifest = {"version": 1, "defaults": defaults, "specs": specs}
        return Project(manifest, files, self.environment)

    def _main_source(self) -> str:
        shape = self.shape
        lines = [*(['#include "runtime.h"'] if shape.gpu else []), *self.includes]
        lines += self.declarations
        qualifiers = "__host__ __device__ inline" if shape.gpu else "static"
        lines += [f"{qualifiers} int work(int x) {{", *self.statements, "  return x;", "}"]
        if shape.gpu:
            lines.append("template <int K> __global__ void k(long long* out, float* f) {")
            lines += ["  f[0] = f[1] / f[2] + K;", *self.kernel]
            lines += [*self._showing("  *++out = (long long)({0});"), "}"]
            if "kernels" not in self.fields:
                lines.append("template __global__ void k<2>(long long*, float*);")
        if shape.output == "library":
            linkage = "" if shape.extension == ".c" else 'extern "C" '
            lines.append(f"{linkage}void report(void (*say)(const char*, long long)) {{")
            lines += [*self._showing('  say("{0}", (long long)({0}));'), "}"]
        return "\n".join([*lines, ""])

    def _showing(self, statement: str) -> list[str]:
        lines = []
        for expression, macro in [("work(1)", None), *self.shown]:
            line = statement.format(expression)
            lines += [f"#ifdef {macro}", line, "#endif"] if macro else [line]
        return lines
