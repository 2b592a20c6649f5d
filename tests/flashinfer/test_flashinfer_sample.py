"""The benchmark's sample is fixed by its seed, and keeps each family's share."""

import pytest
from flashinfer_tools import Python, succeeded

pytestmark = pytest.mark.flashinfer


def test_the_seed_picks_members_but_not_shares(python: Python) -> None:
    def draw(*arguments: str) -> list[str]:
        result = python.run("-m", "bench.flashinfer", "sample", "--list", *arguments)
        return succeeded(result).split("\n\n")

    table, names = draw()
    assert draw("--seed", "1") == [table, names]
    other_table, other_names = draw("--seed", "2")
    assert other_names != names

    for text in (table, other_table):
        rows = [line.replace("%", "").split() for line in text.splitlines()[2:]]
        assert len(rows) == 9
        for family, _, _, _, in_set, _, _, _, in_sample in rows:
            assert abs(int(in_set) - int(in_sample)) <= 6, family
