"""Compilers are asked to use huge pages, which changes no byte of a result."""

import shutil
import sys
from pathlib import Path

import pytest
from harness import VALUE_KERNEL, library

# Maps memory as an allocator does, and says whether the kernel was advised about it.
PROBE = """
import mmap, os, re
memory = mmap.mmap(-1, 1234 << 20, flags=mmap.MAP_PRIVATE)
maps = open("/proc/self/smaps").read()
flags = re.findall(r"^Size: +(\\d+) kB.*?^VmFlags:(.*?)$", maps, re.S | re.M)
advised = any(int(size) >= 1234 << 10 and "hg" in names.split() for size, names in flags)
print(advised, os.environ.get("GLIBC_TUNABLES"))
"""
OWN = "glibc.malloc.hugetlb=0"


@pytest.fixture
def probed(project):
    """A log, to which the host compiler adds a line for each object that it makes."""
    if not Path("/sys/kernel/mm/transparent_hugepage").is_dir():
        pytest.skip("this machine has no transparent huge pages")
    log = project.base / "probed"
    probe = f"{sys.executable} -I -S {project.write('probe.py', PROBE)} >>{log}"
    hook = f'case " $* " in *" -### "*) ;; *" -c "*unit.o*) {probe};; esac'
    body = f'{hook}\nexec {shutil.which("g++")} "$@"'
    project.env |= {"CXX": project.script("bin/g++", body), "GLIBC_TUNABLES": OWN}
    project.write("m.cu", VALUE_KERNEL)
    project.manifest(library("m", "m.cu", defines={"VALUE": "1"}))
    return log


def test_compilers_get_huge_pages_unless_told_otherwise(project, probed):
    project.build()
    [(advised, tunables)] = map(str.split, probed.read_text().splitlines())
    assert advised == "True"
    assert tunables.startswith("glibc.malloc.hugetlb=1:")
    assert tunables.endswith(f":{OWN}")

    probed.unlink()
    assert project.but(env={"KJIT_NO_HUGE_PAGES": 1}).clean_build() == project.shipped()
    project.clean_build("--plain")
    assert probed.read_text() == f"False {OWN}\n" * 2
