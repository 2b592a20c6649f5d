"""After each edit of a generated project, a warm build gives what the bare compiler gives."""

import os
from pathlib import Path

import pytest
from harness import quick, soak

from bench.differential.driver import Case, run_case
from bench.result import SkipError


@pytest.mark.parametrize(
    "case",
    [
        quick(Case("g++", 101, 8)),
        Case("g++", 102, 12, ("headers", "generator", "link")),
        soak(Case("clang++", 103, 10)),
        soak(Case("nvcc", 101, 6)),
        soak(Case("hip", 102, 6)),
    ],
    ids=lambda case: f"{case.compiler}-{case.seed}",
)
def test_a_warm_build_is_the_bare_compilers(case, tmp_path):
    try:
        outcome = run_case(case, Path(os.environ["KJIT"]).absolute(), tmp_path.resolve())
    except SkipError as reason:
        pytest.skip(str(reason))
    assert outcome.difference == ""
    assert outcome.changed > 0
