"""From a spec's signature and constants to what Triton's front end and a launcher need."""

from __future__ import annotations

import difflib
import inspect
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import triton.language as tl
from triton.runtime.jit import JITFunction
from triton.tools.tensor_descriptor import TensorDescriptor

Argument = dict[str, Any]

INTEGERS = [sign + str(bits) for sign in "iu" for bits in (1, 8, 16, 32, 64)]
SCALARS = [*INTEGERS, "fp16", "bf16", "fp32", "fp64"]
ELEMENTS = [*SCALARS, "fp8e4nv", "fp8e4b8", "fp8e4b15", "fp8e5", "fp8e5b16"]


class RefusalError(Exception):
    """The spec does not fit the kernel. The message is all that the user needs."""


def suggest(word: str, known: Iterable[str]) -> str:
    names = list(known)
    near = difflib.get_close_matches(word, names, 1)
    return f"did you mean '{near[0]}'?" if near else "there is " + (", ".join(names) or "none")


def unwrap(value: Any) -> Any:
    """The function inside autotune, heuristics and like wrappers, or None."""
    for _ in range(16):
        if isinstance(value, JITFunction):
            return value
        members = getattr(value, "__dict__", {})
        value = members.get("fn", members.get("__wrapped__"))
    return None


def find_function(module: ModuleType, name: str) -> Any:
    kernels = {key: unwrap(value) for key, value in vars(module).items() if unwrap(value)}
    own = [key for key, kernel in kernels.items() if kernel.__module__ == module.__name__]
    if not name and len(own) == 1:
        return kernels[own[0]]
    if not name:
        raise RefusalError(f'"function" must name a @triton.jit function: {suggest("", own)}')
    value: Any = module
    for part in name.split("."):
        value = getattr(value, part, None)
    if unwrap(value) is None:
        raise RefusalError(f"'{name}' is no @triton.jit function; {suggest(name, kernels)}")
    return unwrap(value)


def constant(value: Any, module: ModuleType) -> Any:
    if isinstance(value, list):
        return tuple(constant(member, module) for member in value)
    if isinstance(value, str) and isinstance(getattr(tl, value[3:], None), tl.dtype):
        return getattr(tl, value[3:]) if value.startswith("tl.") else value
    if not isinstance(value, dict):
        return value
    if list(value) != ["global"] or not hasattr(module, str(value["global"])):
        raise RefusalError(f'the constant {value} is not {{"global": a name in the module}}')
    found = getattr(module, value["global"])
    return unwrap(found) or found


def as_json(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(as_json, value))
    is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_number or value is None else getattr(value, "__name__", str(value))


def parse_argument(name: str, text: Any) -> Argument:
    """Of "*fp16:16", "i32:1", "fp32", "tensordesc<fp16[64,64]>" or None."""
    if text is None:
        return {"name": name, "type": "none"}
    if str(text).startswith("tensordesc") or text == "nvTmaDesc":
        return {"name": name, "type": text}
    kind, _, hint = (part.strip() for part in str(text).partition(":"))
    element = re.sub(r"^\*+k?", "", kind)
    known = ELEMENTS if kind.startswith("*") else SCALARS
    if element not in known:
        raise RefusalError(f"'{name}' has the unknown type '{kind}'; {suggest(element, known)}")
    argument: Argument = {"name": name, "type": kind}
    if hint == "1" and kind in INTEGERS:
        argument["equal_to"] = 1
    elif hint.isdigit() and int(hint).bit_count() == 1 and kind[0] in "*iu":
        argument["divisible_by"] = int(hint)
    elif hint:
        raise RefusalError(
            f"'{name}' has the hint ':{hint}'; a pointer or integer can be a multiple of a power "
            "of two, as in ':16', and an integer can be ':1'"
        )
    return argument


@dataclass
class Binding:
    """Triton names an argument by a path: its position, then its positions within tuples."""

    types: dict[str, Any] = field(default_factory=dict)
    values: dict[tuple[int, ...], Any] = field(default_factory=dict)
    attributes: dict[tuple[int, ...], Any] = field(default_factory=dict)
    arguments: list[Argument] = field(default_factory=list)
    constants: dict[str, Any] = field(default_factory=dict)

    def add_constant(self, name: str, path: tuple[int, ...], value: Any, shown: Any) -> str:
        self.values[path] = value
        self.constants[name] = shown
        return "constexpr"

    def add(self, name: str, path: tuple[int, ...], text: Any) -> Any:
        if isinstance(text, list):
            return tuple(self.add(f"{name}.{i}", (*path, i), part) for i, part in enumerate(text))
        if isinstance(text, (int, float)):
            return self.add_constant(name, path, text, text)
        argument = parse_argument(name, text)
        self.arguments.append(argument)
        if "divisible_by" in argument:
            self.attributes[path] = [["tt.divisibility", argument["divisible_by"]]]
        if not is_passed(argument):
            self.values[path] = argument.get("equal_to")
            return "constexpr"
        return argument["type"]


def bind(function: Any, module: ModuleType, request: dict[str, Any]) -> Binding:
    given = request.get("signature", {})
    signature = {name: text for name, text in given.items() if text != "constexpr"}
    constants = request.get("constants", {})
    for name in [*given, *constants]:
        if name not in function.arg_names:
            guess = suggest(name, function.arg_names)
            raise RefusalError(f"{function.__name__} has no parameter '{name}'; {guess}")
    binding = Binding()
    missing = []
    for index, parameter in enumerate(function.params):
        name, path, default = parameter.name, (index,), parameter.default
        if name in constants:
            if name in signature:
                raise RefusalError(f'\'{name}\' is in both "signature" and "constants"')
            value = constant(constants[name], module)
            binding.types[name] = binding.add_constant(name, path, value, constants[name])
        elif name in signature:
            if parameter.is_constexpr and isinstance(signature[name], (str, list)):
                raise RefusalError(f"'{name}' is a tl.constexpr, so it belongs in \"constants\"")
            binding.types[name] = binding.add(name, path, signature[name])
        elif default is not inspect.Parameter.empty and parameter.is_constexpr:
            value = default.value if isinstance(default, tl.constexpr) else default
            binding.types[name] = binding.add_constant(name, path, value, as_json(value))
        elif default is None or parameter.annotation_type:
            binding.types[name] = binding.add(name, path, parameter.annotation_type or None)
        else:
            missing.append(name)
    if missing:
        raise RefusalError(
            f'"signature" and "constants" lack {", ".join(missing)} of {function.__name__}; '
            "autotune and heuristics are not run, so what they would supply must be given too"
        )
    return binding


def is_passed(argument: Argument) -> bool:
    return argument["type"] != "none" and "equal_to" not in argument


def expand_descriptors(arguments: list[Argument], maps: list[Any] | None) -> list[Argument]:
    """A host's tensor descriptor is a TMA map where the GPU has those, and else its members."""
    expanded: list[Argument] = []
    remaining = list(maps or [])
    for argument in arguments:
        found = re.match(r"tensordesc\w*<(\w+)\[([^]]*)]", argument["type"])
        if not found:
            expanded.append(argument)
            continue
        name = argument["name"]
        stated = re.search(r"input_rank=(\d+)", argument["type"])
        axes = range(int(stated[1]) if stated else found[2].count(",") + 1)
        members = []
        if remaining:
            expanded.append({"name": name, "type": "nvTmaDesc", "tensor_map": remaining.pop(0)})
        else:
            expanded.append({"name": name, "type": "*" + found[1]})
            members += [(f"base_{part}{i}", "i64") for part in ("shape", "stride") for i in axes]
            flags = ("padding", "round_f32_to_tf32")
            members += [(flag, "i1") for flag in flags if hasattr(TensorDescriptor, flag)]
        members += [(f"shape{i}", "i32") for i in axes] + [(f"stride{i}", "i64") for i in axes]
        expanded += [{"name": f"{name}.{member}", "type": kind} for member, kind in members]
    return expanded
