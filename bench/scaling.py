"""Growth of time and peak memory from 1,000 to 10,000 variants.

Linear growth is at most 10 times. The target allows a fifth more, for sorting and noise.
"""

from collections.abc import Iterator

from bench import tiny
from bench.measure import Command, median_walls, peak_memory, run, timed
from bench.result import Result, at_most, duration
from bench.workspace import Workspace, expect_build

SMALL = 1000
LARGE = 10000
TARGET = 1.2 * LARGE / SMALL
ROUNDS = 7


def scaling(workspace: Workspace) -> Iterator[Result]:
    """Planning and a no-op at 10,000 variants, against the same at 1,000."""
    small = workspace.build(tiny.write_spec(workspace.new_directory(), SMALL))
    large = workspace.build(tiny.write_spec(workspace.new_directory(), LARGE))
    yield from _growth("plan", [*small, "--dry-run"], [*large, "--dry-run"])

    for build, variants in (small, SMALL), (large, LARGE):
        run(build)
        expect_build(build, ready=variants, compiled=0)
    yield from _growth("no-op", small, large)


def _growth(what: str, small: Command, large: Command) -> Iterator[Result]:
    before, after = median_walls([lambda: timed(small), lambda: timed(large)], ROUNDS)
    detail = f"from {duration(before)} to {duration(after)}"
    yield at_most(f"{what}, growth of wall", after / before, TARGET, detail)

    before, after = peak_memory(small) / 2**20, peak_memory(large) / 2**20
    detail = f"from {before:.1f} MiB to {after:.1f} MiB"
    yield at_most(f"{what}, growth of memory", after / before, TARGET, detail)
