"""Data flows one way: a folder of src/ includes only itself and the folders before it."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[1] / "src"
ORDER = (
    *("base", "target", "binary", "aot", "spec", "toolchain", "store"),
    *("remote", "plan", "build", "ship", "report", "runtime"),
)
FOLDERS = sorted(path.name for path in SOURCE.iterdir() if path.is_dir())
INCLUDE = re.compile(r'^\s*#\s*include\s*["<](([^/">]+)/[^">]+)[">]', re.MULTILINE)


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_includes_only_those_before_it(folder):
    assert folder in ORDER, "give the new folder its place in ORDER"
    # A relative path could lead anywhere.
    forbidden = {*ORDER[ORDER.index(folder) + 1 :], ".."}
    files = sorted((SOURCE / folder).rglob("*.[ch]pp"))
    assert files
    assert [
        f"{file.relative_to(SOURCE)} includes {header}"
        for file in files
        for header, owner in INCLUDE.findall(file.read_text())
        if owner in forbidden
    ] == []
