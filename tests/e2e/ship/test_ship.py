"""From a build to another host: reproducible bytes, pack, publish, fetch and verify."""

import base64
import csv
import hashlib
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from harness import (
    RETURN_VALUE,
    VALUE_KERNEL,
    Project,
    call,
    device,
    library,
    nvcc,
    python,
    sha256,
    shift_times,
    snapshot,
    tool,
)
from servers import AWS_KEY, AWS_SECRET, TOKEN, contents, endless, refuse, write_directory

LAUNCHER = """
#include <cassert>
namespace { __global__ void check(int* p) { assert(*p); } }
extern "C" void launch(int* p) { check<<<1, 1>>>(p); }
extern "C" int value() { int version = 0; cudaRuntimeGetVersion(&version); return version; }
"""


def build_set(project):
    project.write("m.cu", LAUNCHER)
    project.write("k.cu", VALUE_KERNEL)
    project.manifest(
        library("m", "m.cu", archs=["sm_90a"]),
        device("k", matrix={"n": [1, 2]}, defines={"VALUE": "{{ n }}"}),
    )
    project.but(arch="sm_80,sm_90a").build()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A CUDA library for sm_90a, and two cubins each for it and for sm_80. Not to be changed."""
    with Project.create(tmp_path_factory.mktemp("built")) as project:
        build_set(project)
        yield project


def rows_of(directory):
    return json.loads((directory / "index.json").read_text())["artifacts"]


def binaries_of(directory):
    return {
        n: s for n, s in snapshot(directory).items() if n not in ("index.json", "checksums.txt")
    }


def pack(project, source, *args, code=0):
    into = project.new_path("packs")
    result = project.run("pack", source, "--into", into, "--json", *args, code=code)
    if code != 0:
        assert not into.exists() or list(into.iterdir()) == []
        return result
    packs = result.report["packs"]
    assert {Path(each["path"]).name: each["sha256"] for each in packs} == snapshot(into)
    return [Path(each["path"]) for each in packs]


def unpack(project, packs):
    """The AOT directories in the packs, side by side."""
    into = project.new_path("unpacked")
    into.mkdir()
    for path in packs:
        if path.suffix == ".whl":
            tool(sys.executable, "-m", "zipfile", "-e", path, into)
        else:
            tool("tar", "--zstd", "-xf", path, "-C", into)
    return sorted(index.parent for index in into.rglob("index.json"))


def test_builds_and_packs_are_the_same_elsewhere_and_later(built, project):
    other = project.but(root=project.base / "a longer/path", env={"TZ": "Asia/Tokyo"})
    other = other.but(prefix=("sh", "-c", 'umask 077; exec "$@"', "-"))
    build_set(other)
    assert other.shipped() == built.shipped()
    shift_times(other.aot, -1e8)
    for args in ([], ["--format", "wheel"]):
        [ours], [theirs] = pack(project, built.aot, *args), pack(other, other.aot, *args)
        assert (ours.name, sha256(ours)) == (theirs.name, sha256(theirs))


def test_a_library_loads_without_the_toolkit_and_holds_no_path_of_the_build(built, project):
    [moved] = unpack(project, pack(project, built.out))
    toolkit = Path(nvcc()).resolve().parents[1]
    for name, content in contents(moved).items():
        for path in (built.base, toolkit, Path(nvcc()).parents[1]):
            assert os.fsencode(path) not in content, (name, path)
    script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(open('/proc/self/maps').read())"
    command = python(script, moved / "cuda/m/m.so")
    mapped = [line for line in tool(*command, env={}).splitlines() if "libcudart" in line]
    assert mapped
    assert all(f"{moved}/lib/" in line for line in mapped)
    assert int(call(moved / "cuda/m/m.so", "value")) >= 12000

    hide = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', toolkit]
    if subprocess.run([*hide, *python("")], capture_output=True, check=False).returncode != 0:
        pytest.skip("this machine cannot hide the toolkit under a mount")
    tool(*hide, *command, env={"PATH": os.defpath})


@pytest.mark.quick
@pytest.mark.parametrize("form", ["tar.zst", "wheel"])
def test_the_parts_together_equal_the_whole(built, project, form):
    whole = pack(project, built.aot, "--format", form)
    assert [contents(part) for part in unpack(project, whole)] == [contents(built.aot)]
    cap = whole[0].stat().st_size - 200
    splits = [("--split", "arch", 2), ("--split", "spec", 2), ("--split", "name,arch", 5)]
    for *args, count in [*splits, ("--max-size", cap, 2)]:
        packs = pack(project, built.aot, "--format", form, *args)
        parts = unpack(project, packs)
        assert len(parts) == count
        assert all(path.stat().st_size <= cap for path in packs)
        rows = [row for part in parts for row in rows_of(part)]
        assert sorted(rows, key=str) == sorted(rows_of(built.aot), key=str)
        assert {k: v for p in parts for k, v in binaries_of(p).items()} == binaries_of(built.aot)
        for part in parts:
            project.run("verify", part)
            assert (part / "lib").exists() == (part / "cuda/m").exists()
    assert (
        "--max-size"
        in pack(project, built.aot, "--format", form, "--max-size", "9K", code=1).stderr
    )


def test_pip_installs_wheels_side_by_side(built, project):
    naming = ("--name", "My-Kernels", "--version", "1.2rc1+cu13")
    wheels = pack(project, built.aot, "--format", "wheel", "--split", "arch", *naming)
    assert wheels[0].name == "my_kernels_sm_80-1.2rc1+cu13-py3-none-any.whl"
    assert "-py3-none-manylinux_2_" in wheels[1].name
    with zipfile.ZipFile(wheels[1]) as wheel:
        record = wheel.namelist()[-1]
        rows = list(csv.reader(wheel.read(record).decode().splitlines()))
        assert [row[0] for row in rows] == wheel.namelist()
        for name, digest, size in rows[:-1]:
            encoded = base64.urlsafe_b64encode(hashlib.sha256(wheel.read(name)).digest())
            assert digest == f"sha256={encoded.decode().rstrip('=')}"
            assert int(size) == len(wheel.read(name))
    site = project.base / "site"
    pip = (sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check")
    tool(*pip, "install", "--no-index", "--no-cache-dir", "--target", site, *wheels)
    user = project.but(env={"KJIT_AOT_PATH": ":".join(map(str, (site / "kjit_aot").iterdir()))})
    for arch, part in (("sm_86", "my_kernels_sm_80"), ("sm_90", "my_kernels_sm_90a")):
        found = user.run("resolve", "k", "n=2", "--arch", arch, "--no-jit").stdout.strip()
        assert Path(found).is_relative_to(site / "kjit_aot" / part)


def test_pack_takes_any_names_and_refuses_damage_and_bad_usage(project):
    project.write("m.c", RETURN_VALUE)
    names = ("a.b", "A-b")
    project.manifest(*(library(n, "m.c", defines={"VALUE": 1}, filename="ü ,x.so") for n in names))
    project.build()
    for form in ("tar.zst", "wheel"):
        parts = unpack(project, pack(project, project.aot, "--format", form, "--split", "name"))
        assert {k: v for p in parts for k, v in binaries_of(p).items()} == binaries_of(project.aot)
    [only] = unpack(project, pack(project, project.aot, "--only", "a.*"))
    assert [row["name"] for row in rows_of(only)] == ["a.b"]
    for flag, value in {
        "--format": "7z",
        "--name": "../x",
        "--version": "v1",
        "--split": "x",
    }.items():
        assert flag in pack(project, project.aot, flag, value, code=2).stderr
    (project.aot / "cuda/a.b/ü ,x.so").write_bytes(b"damaged")
    assert "cuda/a.b/" in pack(project, project.aot, "--split", "name", code=1).stderr


@pytest.mark.parametrize("kind", ["directory", "nginx", "minio"])
def test_what_is_published_is_fetched(built, project, request, kind):
    if kind == "minio":
        url, project = "s3://bucket/a b+c", project.but(env=request.getfixturevalue(kind).env)
    elif kind == "nginx":
        server = request.getfixturevalue(kind)
        url = f"{server.tls_url}/private/deep/er"
        project = project.but(env={"KJIT_TOKEN": TOKEN, "KJIT_CA_BUNDLE": server.ca})
    else:
        url = f"file://{project.base}/published"
    pin = project.run("publish", built.aot, url + "/{sha256}").stdout.strip()
    assert pin == sha256(built.aot / "checksums.txt")
    project.run("fetch", f"{url}/{pin}", "--sha256", pin, "--into", "got")
    assert contents(project.root / "got") == contents(built.aot)
    assert os.access(project.root / "got/cuda/m/m.so", os.X_OK)


def test_s3_takes_keys_from_a_profile_and_names_what_it_refuses(project, minio):
    pin = write_directory(project.root / "files", {"a+b ü=%.h": b"x", "empty": b""})
    aws = project.env["HOME"] / ".aws"
    aws.mkdir()
    keys = f"aws_access_key_id = {AWS_KEY}\naws_secret_access_key = {AWS_SECRET}"
    (aws / "credentials").write_text(f"[ci]\n{keys}\n[other]\n{keys}wrong\n")
    (aws / "config").write_text(f"[profile ci]\nregion=us-east-1\nendpoint_url={minio.url}\n")
    ci = project.but(env={"AWS_PROFILE": "ci"})
    ci.run("publish", "files", "s3://bucket/profile")
    assert minio.curl("bucket/profile/a%2Bb%20%C3%BC%3D%25.h").stdout == b"x"
    assert "NoSuchBucket" in ci.run("publish", "files", "s3://none/x", code=1).stderr
    for profile, code, word in [
        ("other", 1, "SignatureDoesNotMatch"),
        (None, 1, "no AWS credentials"),
        ("unknown", 2, "unknown"),
    ]:
        user = project.but(env={"AWS_PROFILE": profile, "AWS_ENDPOINT_URL": minio.url})
        args = ("s3://bucket/profile", "--sha256", pin, "--into", "got", "-v")
        result = user.run("fetch", *args, code=code)
        assert word in result.stderr
        assert AWS_SECRET not in result.stderr


@pytest.mark.quick
def test_checksums_are_published_last_and_only_after_all_else(built, project, faulty):
    faulty.faults["cuda/m/m.so"] = [refuse(503), refuse(403), refuse(400)]
    assert "cuda/m/m.so" in project.run("publish", built.aot, faulty.url, code=1).stderr
    assert not (faulty.root / "checksums.txt").exists()
    faulty.take_counts()
    project.run("publish", faulty.url, "--out", built.out, "--also", built.out / "status.json")
    assert [request["name"] for request in faulty.requests[-2:]] == ["index.json", "checksums.txt"]
    assert set(contents(faulty.root)) == {*contents(built.aot), "status.json"}

    write_directory(project.root / "next", {"a": b"a"})
    replaced = project.run("publish", "next", faulty.url)
    assert sha256(built.aot / "checksums.txt") in replaced.stderr
    project.write("next/a", "damaged")
    faulty.take_counts()
    assert "a: checksum mismatch" in project.run("publish", "next", faulty.url, code=1).stderr
    assert faulty.requests == []


def test_a_narrowed_fetch_gives_a_valid_directory_that_can_grow(built, project, faulty):
    shutil.copytree(built.aot, faulty.root, dirs_exist_ok=True)
    got = project.root / "got"
    fetch = ("fetch", faulty.url, "--sha256", sha256(built.aot / "checksums.txt"), "--into", got)
    project.run(*fetch, "--arch", "sm_89")
    assert [row["archs"] for row in rows_of(got)] == [["sm_80"]] * 2
    assert len(faulty.take_counts()) == 4
    project.run("verify", got, "--arch", "sm_89")
    project.run(*fetch, "--arch", "sm_89")
    assert faulty.requests == []
    assert "sm_80, sm_90a" in project.run(*fetch, "--arch", "gfx942", code=1).stderr

    faulty.faults["cuda/m/m.so"] = [endless(1 << 16)]
    too_long = project.run(*fetch, "--only", "m", code=1)
    assert f"{(built.aot / 'cuda/m/m.so').stat().st_size} bytes" in too_long.stderr
    project.run(*fetch, "--only", "m")
    assert len(rows_of(got)) == 3
    assert int(call(got / "cuda/m/m.so", "value")) >= 12000
    project.run(*fetch)
    assert contents(got) == contents(built.aot)


@pytest.mark.quick
def test_verify_names_damage_and_what_this_host_cannot_load(built, project):
    copy = shutil.copytree(built.aot, project.root / "copy")

    def problems(*args):
        report = project.run("verify", copy, "--json", *args, code=(0, 1))
        assert report.report["ok"] == (report.code == 0) == (not report.report["problems"])
        return {each["path"]: each["cause"] for each in report.report["problems"]}

    assert problems("--arch", "sm_80,sm_90", "--sha256", sha256(copy / "checksums.txt")) == {}
    assert "0" * 64 in problems("--sha256", "0" * 64)["checksums.txt"]
    assert "sm_120" in problems("--arch", "12.0")["index.json"]

    for field, value in {"glibc": "2.999", "host_cpu": "riscv64"}.items():
        index = json.loads((built.aot / "index.json").read_text())
        next(row for row in index["artifacts"] if row["name"] == "m")[field] = value
        files = contents(built.aot) | {"index.json": json.dumps(index).encode()}
        del files["checksums.txt"]
        write_directory(copy, files)
        assert problems() == {}
        assert value in problems("--arch", "sm_90")["m"]

    [runtime] = (copy / "lib").iterdir()
    runtime.unlink()
    (copy / "cuda/m/m.so").write_bytes(b"damaged")
    found = problems()
    assert found.pop(f"lib/{runtime.name}") == "it is missing"
    assert sha256(copy / "cuda/m/m.so") in found["cuda/m/m.so"]
    assert sha256(built.aot / "cuda/m/m.so") in found.pop("cuda/m/m.so")
    assert found == {}


def test_verify_names_a_library_that_the_host_lacks(project):
    # A library under stubs/ stands for one of the host's, and is not shipped.
    place = project.write("stubs/dep.c", "int dep(void) { return 1; }").parent
    tool("gcc", "-shared", "-fPIC", place / "dep.c", "-o", place / "libdep.so")
    project.write("m.c", "int dep(void); int value(void) { return dep(); }")
    project.manifest(library(extra_ldflags=[f"-L{place}", "-ldep"]))
    project.build()
    place = place.rename(project.base / "elsewhere")
    (project.aot / "stray").touch()
    lenient = project.run("verify", project.out)
    assert "stray" in lenient.stderr
    assert "libdep.so" in lenient.stderr
    verify = ("verify", project.aot, "--arch", "sm_90a")
    assert "libdep.so" in project.run(*verify, code=1).stderr
    project.run(*verify, "--provided", "libdep*")
    project.but(env={"LD_LIBRARY_PATH": place}).run(*verify)


def test_verify_names_a_symbol_that_nothing_defines(project):
    project.write("m.cpp", 'int helper(float); extern "C" int value() { return helper(1); }')
    project.manifest(library("m", "m.cpp", allow_undefined=["helper*"]))
    project.build()
    assert "helper(float)" in project.run("verify", project.out).stderr
    verify = ("verify", project.aot, "--arch", "sm_90a")
    assert "helper(float)" in project.run(*verify, code=1).stderr
    assert project.run(*verify, "--provided", "helper*").stderr == ""
    project.manifest(library("m", "m.cpp", extra_ldflags=["-Wl,-z,defs"]))
    assert "helper(float)" in project.build(code=1).stderr


def test_a_directory_is_not_published_onto_itself(built, project):
    refused = project.run("publish", built.aot, "--out", built.out, code=2)
    assert "is the directory that is to be published" in refused.stderr


def test_a_name_that_matches_nothing_is_answered_with_the_names(built, project):
    assert "the names are k_" in project.run("pack", built.aot, "--only", "typo", code=1).stderr
