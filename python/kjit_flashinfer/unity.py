"""Which of a module's units compile as one, found by trying them with nvcc 13.0 for sm_90a."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from .module import Module


@dataclass(frozen=True)
class Rule:
    modules: tuple[str, ...]
    groups: tuple[tuple[str, ...], ...]
    """For each group, globs on file names in the order of merging. The first match wins."""
    apart: tuple[str, ...] = ()


@dataclass(frozen=True)
class Unity:
    groups: tuple[tuple[Path, ...], ...]
    apart: tuple[str, ...]


_ALL = (("*.cu",),)

_RULES = (
    # Kernels go first: the host units put tvm's Tensor in scope, which clashes with CuTe's.
    Rule(("batch_prefill_with_*_sm90",), _ALL),
    # The binding goes before the functions that it exports. After them, nvcc copies their
    # default arguments into a function type, which the host compiler rejects.
    Rule(("batch_prefill_with_*",), (("*_binding.cu", "*.cu"),), apart=("use_custom_mask",)),
    Rule(("batch_attention_with_*",), (("*_binding.cu", "*.cu"),)),
    Rule(("batch_decode_with_*",), _ALL),
    # The two kernels define the same names. The binding is alike in every variant, so alone it
    # is compiled once for all of them.
    Rule(("xqa_input_*",), (("mha.cu", "xqa_wrapper.cu"),)),
    Rule(("selective_state_update_*",), _ALL),
)


def unity_for(module: Module) -> Unity:
    """A module that no rule names has no groups."""
    for rule in _RULES:
        if any(fnmatchcase(module.name, glob) for glob in rule.modules):
            groups = (_match(module.sources, globs) for globs in rule.groups)
            return Unity(tuple(group for group in groups if len(group) > 1), rule.apart)
    return Unity((), ())


def _match(sources: tuple[Path, ...], globs: tuple[str, ...]) -> tuple[Path, ...]:
    matches = (path for glob in globs for path in sources if fnmatchcase(path.name, glob))
    return tuple(dict.fromkeys(matches))
