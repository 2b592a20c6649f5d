"""Reads a kernel's name, parameters and launch shape from the text of a compile stage."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from triton_signature import Argument, RefusalError, is_passed

NOTE = "kjit-launch: "
TYPE_NAMES = {
    **{"f16": "fp16", "f32": "fp32", "f64": "fp64", "f8E4M3FN": "fp8e4nv", "f8E5M2": "fp8e5"},
    **{"f8E4M3FNUZ": "fp8e4b8", "f8E5M2FNUZ": "fp8e5b16"},
    **{"half": "fp16", "bfloat": "bf16", "float": "fp32", "double": "fp64"},
}


@dataclass
class Entry:
    """`parameters` has the trailing scratch pointers too, from LLVM IR on."""

    symbol: str
    parameters: list[Argument]
    threads: int | None = None
    cluster: int | None = None
    # Whether the code reads each parameter, where the text tells.
    used: list[bool] | None = None


def with_note(text: str, stage: str, note: dict[str, Any]) -> str:
    """Adds what the text cannot say of itself, as a comment."""
    comment = ";" if stage in ("llir", "amdgcn") else "//"
    lines = [line for line in text.rstrip().split("\n") if NOTE not in line]
    return "\n".join([*lines, f"{comment} {NOTE}{json.dumps(note)}\n"])


def note_of(text: str) -> dict[str, Any]:
    found = re.search(NOTE + "(.*)", text)
    try:
        return dict(json.loads(found[1])) if found else {}
    except (ValueError, TypeError) as error:
        raise RefusalError(f"its {NOTE}comment is damaged: {error}") from None


def list_at(text: str, start: int) -> list[str]:
    """The members of the list whose opening bracket is just before `start`."""
    members, depth = [], 0
    for found in re.compile(r'"[^"]*"|->|[][(){}<>,]').finditer(text, start):
        token = found[0]
        depth += (token in "([{<") - (token in ")]}>")
        if depth < 0 or (depth == 0 and token == ","):
            members.append(text[start : found.start()].strip())
            start = found.end()
        if depth < 0:
            break
    return [member for member in members if member]


def the_kernel(pattern: str, text: str) -> re.Match[str]:
    found = list(re.finditer(pattern, text, re.MULTILINE))
    if len(found) != 1:
        raise RefusalError(f"it must hold one kernel, and holds {len(found)}")
    return found[0]


def number(pattern: str, text: str) -> int | None:
    found = re.search(pattern, text)
    return int(found[1]) if found else None


def read_mlir(text: str) -> Entry:
    """`text` is as Triton prints it."""
    kernel = the_kernel(r"tt\.func (?:public )?@([\w$.]+)\(", text)
    parameters = []
    for member in list_at(text, kernel.end()):
        name, _, kind = member[1:].partition(": ")
        element = re.match(r"((?:!tt\.ptr<)*)(\w*)", kind)
        assert element is not None
        parameter: Argument = {
            "name": name,
            "type": "*" * element[1].count("<") + TYPE_NAMES.get(element[2], element[2]),
        }
        if "tensordesc" in kind or "tt.nv_tma_desc" in kind:
            parameter["type"] = "nvTmaDesc"
        if divisor := number(r"tt\.divisibility = (\d+)", kind):
            parameter["divisible_by"] = divisor
        parameters.append(parameter)
    return Entry(kernel[1], parameters)


def numbered(types: list[str]) -> list[Argument]:
    return [{"name": f"arg{index}", "type": kind} for index, kind in enumerate(types)]


def read_llir(text: str) -> Entry:
    kernel = the_kernel(r"^define [^@\n]*_kernel void @([\w$.]+)\(", text)
    members = list_at(text, kernel.end())
    types = []
    for member in members:
        kind = member.split()[0]
        is_map = "byval" in member or kind.startswith("<")
        types.append("nvTmaDesc" if is_map else "*i8" if kind == "ptr" else kind)
    return Entry(
        kernel[1],
        numbered([TYPE_NAMES.get(kind, kind) for kind in types]),
        number(r'(?:"nvvm\.reqntid"="|"amdgpu-flat-work-group-size"="\d+,)(\d+)', text),
        number(r'(?:"nvvm\.cluster_dim"|"amdgpu-cluster-dims")="(\d+)', text),
        ["readnone" not in member for member in members],
    )


def read_ptx(text: str) -> Entry:
    text = re.sub(r"//.*", "", text)
    kernel = the_kernel(r"\.entry\s+([\w$]+)\s*\(", text)
    types, used = [], []
    for member in list_at(text, kernel.end()):
        found = re.search(r"\.([usbf])(\d+)\b.*?([\w$]+)(?:\[(\d+)])?$", member, re.DOTALL)
        if not found:
            raise RefusalError(f"cannot read the parameter '{member}'")
        bits = int(found[2]) * int(found[4] or 1)
        scalar = ("fp" if found[1] == "f" or found[4] else "i") + str(bits)
        types.append("*i8" if ".ptr" in member else "nvTmaDesc" if bits > 64 else scalar)
        used.append(len(re.findall(re.escape(found[3]) + r"\b", text)) > 1)
    threads = number(r"\.(?:req|max)ntid\s+(\d+)", text)
    cluster = number(r"\.reqnctapercluster\s+(\d+)", text)
    return Entry(kernel[1], numbered(types), threads, cluster, used)


def read_amdgcn(text: str) -> Entry:
    kernel = the_kernel(r"^\s*\.amdhsa_kernel\s+([\w$.]+)", text)
    types = []
    for size, kind in re.findall(r"\.size:\s*(\d+)[^-]*?\.value_kind:\s*(\w+)", text):
        if kind == "global_buffer":
            types.append("*i8")
        elif kind == "by_value":
            types.append("nvTmaDesc" if int(size) > 8 else f"i{8 * int(size)}")
    return Entry(kernel[1], numbered(types), number(r"\.max_flat_workgroup_size:\s*(\d+)", text))


READERS = {"llir": read_llir, "ptx": read_ptx, "amdgcn": read_amdgcn}


def size_of(argument: Argument) -> int:
    kind = argument["type"]
    bits = 64 if kind.startswith("*") else number(r"(\d+)$", kind) or 1024
    return max(bits // 8, 1)


def fits(arguments: list[Argument], parameters: list[Argument]) -> bool:
    return list(map(size_of, filter(is_passed, arguments))) == list(map(size_of, parameters))


def restore(noted: list[Argument], parameters: list[Argument], stage: str) -> list[Argument]:
    """The arguments that the file was made with, where edits have left them fitting.

    The types and hints in Triton's own IR are what it compiles, so those win.
    """
    if not fits(noted, parameters):
        return parameters
    passed = [] if stage in READERS else filter(is_passed, noted)
    for argument, parameter in zip(passed, parameters, strict=False):
        argument.pop("divisible_by", None)
        signless = re.sub(r"^(\**)k?u", r"\1i", argument["type"])
        kind = argument["type"] if signless == parameter["type"] else parameter["type"]
        argument.update(parameter, name=argument["name"], type=kind)
    return noted
