"""Features of the command line: repeated flags, macros and their order, and `defines`."""

from collections.abc import Sequence

from bench.differential.draft import Draft
from bench.differential.knobs import Knobs

# Each entry is one or more arguments, split at spaces.
_LEVELS = ("-O0", "-O1", "-O2", "-O3")
_GNU_LEVELS = (*_LEVELS, "-Os", "-Ofast", "-Ofast")
_GNU_OTHERS = ("-ffast-math", "-fno-fast-math", "-funsigned-char", "-fsigned-char", "-g")
_HOST_OTHERS = (*_GNU_OTHERS, "-pipe")
_NVCC_OTHERS = (
    *("--use_fast_math", "--prec-div=false", "-prec-div true", "-lineinfo"),
    *("--threads 2", "-t0", "-Xptxas -O1,-v", "-Xptxas=-O3", "-Xcompiler -funsigned-char,-g"),
)
_MACROS = ("-DA=1", "-DA=2", "-UA", "-D A=3", "-U A", "-DB", "-UB", "-DNDEBUG", "-UNDEBUG")
_GNU_MACROS = (*_MACROS, "-Wp,-DA=4", "-Wp,-UA,-DB=5", "-Xpreprocessor -DB=6", "@options.txt")
_NVCC_MACROS = (
    *(*_MACROS, "-DA=4,B=5", "-DC=6,B=7", "--define-macro B=8,C", "-UA,B"),
    *("-Xcompiler -DA=9,-UB", "--options-file options.txt"),
)


def _words(entries: Sequence[str]) -> list[str]:
    return [word for entry in entries for word in entry.split()]


def options(knobs: Knobs, draft: Draft) -> None:
    """Flags of which the last one wins, in `defaults`, in the spec and on the source."""
    shape = draft.shape
    is_nvcc = shape.compiler == "nvcc"
    levels = _LEVELS if is_nvcc else _GNU_LEVELS
    if shape.extension == ".c":
        standards = ["-std=c99", "-std=gnu11", "-std=c17"]
    else:
        standards = ["-std=c++17", "-std=c++20", "--std c++17" if is_nvcc else "-std=gnu++17"]
    others = _NVCC_OTHERS if is_nvcc else _GNU_OTHERS if shape.gpu else _HOST_OTHERS
    draft.default_flags += _words(knobs.some("default flags", [*levels, *standards], 2))
    draft.flags += _words(knobs.some("levels", levels))
    draft.flags += _words(knobs.some("standards", standards))
    draft.flags += _words(knobs.some("other flags", others))
    draft.source_flags += _words(knobs.some("flags of the source", [*levels, *others], 2))
    draft.show_macros("__OPTIMIZE__", "__OPTIMIZE_SIZE__", "__FAST_MATH__", "__STRICT_ANSI__")
    draft.show_macros("__cplusplus", "__STDC_VERSION__", "__CHAR_UNSIGNED__", "__PIC__")


def macros(knobs: Knobs, draft: Draft) -> None:
    """-D and -U in every spelling and order, and a forced include that looks at them."""
    is_nvcc = draft.shape.compiler == "nvcc"
    pool = _NVCC_MACROS if is_nvcc else _GNU_MACROS
    draft.default_flags += _words(knobs.some("default macros", pool, 2))
    draft.flags += _words(knobs.some("macros", pool, 4))
    draft.source_flags += _words(knobs.some("macros of the source", pool, 2))
    if "options.txt" in " ".join(draft.default_flags + draft.flags + draft.source_flags):
        draft.files["options.txt"] = f"-UB -DD={knobs.number('option file')}\n"
    if number := knobs.maybe("forced include", 0.3):
        draft.files["code/forced.h"] = f"#ifdef A\n#define FORCED {number}\n#endif\n"
        draft.default_flags += ["-include", "code/forced.h"]
    if number := knobs.maybe("A in defines", 0.15):
        draft.defines["A"] = number
    if is_nvcc and (number := knobs.maybe("NVCC_APPEND_FLAGS", 0.3)):
        draft.environment["NVCC_APPEND_FLAGS"] = f"-DE={number},F"
    draft.show_macros("A", "B", "C", "D", "E", "F", "FORCED", "NDEBUG")


def defines(knobs: Knobs, draft: Draft) -> None:
    """Values of every JSON type, and text that a shell or nvcc would take apart."""
    values = draft.defines
    values["SCALE"] = knobs.pick("SCALE", 2.0, 4.0, 3, 0.5, -8.0, "5.0f")
    values["SWITCH"] = knobs.pick("SWITCH", True, False, None, 7)
    values["LARGER(a,b)"] = "((a)>(b)?(a):(b))"
    values["TEXT"] = knobs.pick("TEXT", "(1)", "LARGER(2,3)", "4 | 1", "(N<<2)")
    asserts = knobs.pick("NDEBUG", "absent", False, False, True, "0")
    if asserts != "absent":
        where = draft.source_defines if knobs.switch("NDEBUG on the source") else values
        where["NDEBUG"] = asserts
    draft.show("100 * (1 / SCALE)", "sizeof(SCALE)", "SWITCH", "TEXT")
    draft.show("NDEBUG + 10", given="NDEBUG")
    if knobs.switch("header before the source"):
        draft.files["code/early.h"] = "#ifdef TEXT\n#define EARLY 1\n#endif\n"
        draft.default_flags += ["-include", "code/early.h"]
        draft.show_macros("EARLY")
