"""Timings files that give tiny sources the times of large ones."""

import json

from harness import library

GIB = 2**30


def write_jobs(project, jobs, name="times.json"):
    """Each job is a library's name, the job's name, its seconds and its peak bytes."""
    rows = [
        {"artifact": f"cuda/{n}/{n}.so", "job": job, "seconds": seconds, "peak_bytes": peak}
        for n, job, seconds, peak in jobs
    ]
    return project.write(name, json.dumps({"version": 1, "jobs": rows}))


def write_timings(project, seconds, name="times.json"):
    """For libraries NAME from NAME.c, which need 1 GiB for each 100 seconds."""
    return write_jobs(project, [(n, f"{n}.c", s, s * GIB // 100) for n, s in seconds.items()], name)


def long_library(project):
    """One library of six units from one file, which are said to take 100 seconds each."""
    project.write("unit.c", "int NAME(void) { return 1; }")
    source = {"path": "unit.c", "matrix": {"n": [*range(6)]}, "defines": {"NAME": "f{{ n }}"}}
    project.manifest(library("m", source))
    names = ["unit.c", *(f"unit.c #{n}" for n in range(2, 7))]
    write_jobs(project, [("m", name, 100, GIB) for name in names])
