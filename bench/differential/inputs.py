"""Features that no depfile lists: what generators, wrappers, assemblers and linkers read."""

import shutil
import sys

from bench.differential.draft import Draft
from bench.differential.knobs import Knobs
from bench.differential.project import GENERATOR, LIBRARIES, Compiled, Symlink

_PYTHON_GENERATOR = """\
import os, sys, tiles
extra = os.path.join(os.path.dirname(sys.argv[0]), "extra.txt")
values = {
    "IMPORTED": tiles.TILE,
    "ARGUMENT": sys.argv[1],
    "NAMED": open(sys.argv[2]).read().strip(),
    "NAME_LENGTH": len(os.path.basename(sys.argv[2])),
    "UNLISTED": open(extra).read().strip() if os.path.exists(extra) else 0,
    "VARIABLE": os.environ.get("TILE", 0),
}
with open("made.h", "w") as header:
    header.writelines(f"#define {name} {value}\\n" for name, value in values.items())
"""
_SHELL_GENERATOR = """\
#!/bin/sh
set -e
here=${0%/*} name=${2##*/} extra=0
if [ -e "$here/tiles.sh" ]; then . "$here/tiles.sh"; else . "$here/site/tiles.sh"; fi
[ ! -e "$here/extra.txt" ] || read -r extra <"$here/extra.txt"
printf '#define %s %s\\n' IMPORTED "$IMPORTED" ARGUMENT "$1" NAMED "$(cat "$2")" \\
  NAME_LENGTH "${#name}" UNLISTED "$extra" VARIABLE "${TILE:-0}" >made.h
"""


def generator(knobs: Knobs, draft: Draft) -> None:
    """A generator that lists none of its inputs."""
    if knobs.pick("generator's language", "python", "sh") == "python":
        draft.files[f"{GENERATOR}make.py"] = _PYTHON_GENERATOR
        # Python's own bytecode cache would miss an edit that keeps the size and the time.
        command = [sys.executable, "-S", "-B", f"{GENERATOR}make.py"]
        draft.environment["PYTHONPATH"] = f"${{ROOT}}/{GENERATOR}site"
        module, text = "tiles.py", "TILE = {}\n"
    else:
        draft.files[f"{GENERATOR}make.sh"] = _SHELL_GENERATOR
        command = [f"{GENERATOR}make.sh"]
        module, text = "tiles.sh", "IMPORTED={}\n"
    if knobs.pick("module exists", True, risky=[False]):
        draft.files[f"{GENERATOR}site/{module}"] = text.format(knobs.number("imported module"))
    if number := knobs.maybe("shadowing module", 0.3):
        draft.files[f"{GENERATOR}{module}"] = text.format(number)
    if number := knobs.maybe("unlisted input"):
        draft.files[f"{GENERATOR}extra.txt"] = f"{number}\n"
    if number := knobs.maybe("generator's variable"):
        draft.environment["TILE"] = str(number)
    named = GENERATOR + knobs.pick("name of the argument", "a.txt", "longer.txt")
    draft.files[named] = f"{knobs.number('file in an argument')}\n"
    command += [knobs.pick("generator's argument", "8", "9", "{{ n }}"), named]
    draft.fields["generate"] = {"command": command, "inputs": []}
    draft.includes.append('#include "made.h"')
    draft.show("IMPORTED", "ARGUMENT", "NAMED", "NAME_LENGTH", "UNLISTED", "VARIABLE")


def wrapper(knobs: Knobs, draft: Draft) -> None:
    """CXX is a script that takes flags from a file and a variable, and runs another script."""
    compiler = draft.shape.compiler
    for name, driver in (("cxx", compiler), ("cc", {"g++": "gcc", "clang++": "clang"}[compiler])):
        draft.files[f"wrap/{name}"] = f'#!/bin/sh\nexec {driver} -DBEHIND={len(name)} "$@"\n'
    draft.files["wrap/next"] = Symlink(knobs.pick("script behind the wrapper", "cxx", "cc"))
    draft.files["wrap/settings"] = f"setting={knobs.number('settings of the wrapper')}\n"
    draft.files["wrap/c++"] = (
        '#!/bin/sh\n. "$ROOT/wrap/settings"\n'
        'exec "$ROOT/wrap/next" "-DSETTING=$setting" "-DCHOSEN=${CHOSEN:-0}" "$@"\n'
    )
    if number := knobs.maybe("wrapper's variable"):
        draft.environment["CHOSEN"] = str(number)
    draft.environment["CXX"] = "${ROOT}/wrap/c++"
    draft.show("BEHIND", "SETTING", "CHOSEN")


def assembler(knobs: Knobs, draft: Draft) -> None:
    """.incbin, and an .include that includes another, all found on the include path."""
    for name, text in (("blob.bin", "{}"), ("inner.s", ".long {}\n")):
        draft.files[f"data/{name}"] = text.format(knobs.number(name))
        if number := knobs.maybe(f"shadowing {name}", 0.3):
            draft.files[f"data/over/{name}"] = text.format(number)
    draft.files["data/outer.s"] = f'.long {knobs.number("outer.s")}\n.include "inner.s"\n'
    draft.include_dirs += ["data/over", "data"]
    operand = knobs.pick(".incbin operand", r'"\"blob.bin\""', r'"\"blob" ".bin\""', "BLOB(bin)")
    if operand.startswith("BLOB"):
        draft.declarations.append(r'#define BLOB(suffix) "\"blob." #suffix "\""')
    draft.declarations += [
        r'__asm__(".pushsection .rodata\n.balign 4\nwords: .include \"outer.s\"\n"',
        rf'        "blob: .incbin " {operand} "\n.popsection");',
        'extern const int words[] __attribute__((visibility("hidden")));',
        'extern const char blob[] __attribute__((visibility("hidden")));',
    ]
    draft.show("words[0]", "words[1]", "blob[0] << 16 | blob[1] << 8 | blob[2]")


def _library(knobs: Knobs, draft: Draft, directory: str, form: str) -> None:
    number = knobs.number(f"library in {directory}")
    files = draft.files
    if form in ("archive", "both"):
        files[f"{directory}/libdep.a"] = Compiled("archive", number)
    if form in ("shared", "both"):
        files[f"{directory}/libdep.so"] = Compiled("shared", -number)
    if form == "thin":
        files[f"{directory}/libdep.a"] = Compiled("thin", 0)
        files[f"{directory}/member.o"] = Compiled("object", number)
    if form == "script":
        files[f"{directory}/libdep.so"] = "INPUT(-lreal)\n"
        files[f"{directory}/libreal.a"] = Compiled("archive", number)


def link(knobs: Knobs, draft: Draft) -> None:
    """A library of any form that another may shadow, for each linker that is installed."""
    forms = ("archive", "shared", "both", "thin", "script")
    first, last = f"{LIBRARIES}first", f"{LIBRARIES}last"
    _library(knobs, draft, last, knobs.pick("form of the library", *forms))
    if knobs.pick("shadowing library", False, False, True):
        _library(knobs, draft, first, knobs.pick("form of the shadowing library", *forms))
    draft.files[f"{first}/keep"] = ""

    flags = draft.link_flags
    linkers = [name for name in ("bfd", "gold", "lld", "mold") if shutil.which(f"ld.{name}")]
    if linker := knobs.pick("linker", "", *linkers):
        flags.append(f"-fuse-ld={linker}")
    way = knobs.pick("library path by", "-L", "-L", "-Wl", "-B", "LIBRARY_PATH")
    absolute = [f"${{ROOT}}/{first}", f"${{ROOT}}/{last}"]
    if way == "-L":
        flags += [f"-L{first}", "-L", last]
    elif way == "LIBRARY_PATH":
        draft.environment[way] = ":".join(absolute)
    elif way == "-B" and draft.shape.compiler == "g++":
        flags += [f"-B{directory}" for directory in absolute]
    else:
        flags += [f"-Wl,-L,{directory}" for directory in absolute]
    if number := knobs.maybe("object before the library", 0.15):
        draft.files[f"{LIBRARIES}own.o"] = Compiled("object", number)
        flags.append(f"{LIBRARIES}own.o")
    flags += knobs.pick("library flag", ["-ldep"], ["-l", "dep"], ["-Wl,-ldep"], risky=[[]])
    draft.declarations.append(f"{draft.function('linked')};")
    draft.show("linked()")
