"""Which of a module's units compile as one, found by trying them with nvcc 13.0 for sm_90a."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from .module import Module


@dataclass(frozen=True)
class Rule:
    modules: tuple[str, ...]
    units: tuple[str, ...]
    """Globs on file names, in the order of merging. A file goes where it first matches."""
    apart: tuple[str, ...] = ()


@dataclass(frozen=True)
class Unity:
    group: tuple[Path, ...]
    apart: tuple[str, ...]


_IN_ORDER = ("*.cu",)
# After the functions that a binding exports, nvcc copies their default arguments into a
# function type, which the host compiler rejects.
_BINDING_FIRST = ("*_binding.cu", "*.cu")

_SMALL_MODULES = (
    *("api_log_stats", "cascade", "comm", "hash_topk", "monomoe", "norm", "page"),
    *("quantization", "rope", "sampling", "topk"),
)

# fused_moe has no rule: its units need 7 to 9 GB each as they are.
_RULES = (
    # Kernels come first: the host units put tvm's Tensor in scope, which clashes with CuTe's.
    Rule(("batch_prefill_with_*_sm90", "gemm_sm90"), _IN_ORDER),
    Rule(("gemm",), ("group_gemm.cu", *_BINDING_FIRST)),
    Rule(("batch_prefill_with_*",), _BINDING_FIRST, apart=("use_custom_mask",)),
    Rule(("batch_decode_with_*",), _IN_ORDER),
    Rule(("batch_attention_with_*", "batch_mla_attention_*", *_SMALL_MODULES), _BINDING_FIRST),
    # The bindings of these two are alike in every variant, so alone they are compiled only once.
    # XQA's second kernel defines the same names as its first.
    Rule(("xqa_input_*",), ("mha.cu", "xqa_wrapper.cu")),
    Rule(("selective_state_update_*",), ("selective_state_update*.cu",)),
)


def unity_for(module: Module) -> Unity | None:
    """Applies the first rule that names the module."""
    for rule in _RULES:
        if any(fnmatchcase(module.name, glob) for glob in rule.modules):
            found = (p for glob in rule.units for p in module.sources if fnmatchcase(p.name, glob))
            group = tuple(dict.fromkeys(found))
            return Unity(group, rule.apart) if len(group) > 1 else None
    return None
