"""Architecture names, between the user's spelling, FlashInfer's and kjit's."""

import re
from collections.abc import Iterable

from . import Error


def parse_archs(lists: Iterable[str]) -> list[str]:
    """Returns FlashInfer's spelling (`9.0a`) of each name in comma, semicolon or space lists."""
    archs = []
    for word in re.findall(r"[^,;\s]+", " ".join(lists)):
        match = re.fullmatch(r"(?:sm_?)?(\d{1,2})\.?(\d)([af]?)", word.lower())
        if not match:
            raise Error(f"'{word}' is not a CUDA architecture; write one as 9.0a or sm_90a")
        archs.append(f"{match[1]}.{match[2]}{match[3]}")
    if not archs:
        raise Error("no architecture; pass --arch, or set FLASHINFER_CUDA_ARCH_LIST")
    return list(dict.fromkeys(archs))


def gencode_arch(flag: str) -> str:
    """Returns kjit's name for the target of a `-gencode` flag."""
    match = re.fullmatch(r"-gencode=arch=compute_(\w+),code=sm_\1", flag)
    if not match:
        raise Error(f"cannot express '{flag}' as an entry of 'archs'")
    return f"sm_{match[1]}"
