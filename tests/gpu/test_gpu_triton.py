"""Triton kernels that kjit built run without Triton, and give what Triton's own JIT gives.

KJIT_TRITON_AOT names a directory built beforehand, for a machine whose Triton kjit cannot use.
"""

import ctypes
import json
import os
import subprocess
import sys
from ctypes import byref, c_char_p, c_float, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
HERE = Path(__file__).resolve().parent / "triton"
KJIT = Path(os.environ.get("KJIT", ROOT / "build/bin/kjit")).resolve()
LIBRARIES = KJIT.parents[1] / "lib"
NAMES = ("triton_matmul_fp16", "triton_softmax_fp32", "triton_attention_*", "double_*")
M, N, K = 300, 208, 272

JIT = f"""
import json, sys, numpy, torch
sys.path.insert(0, {str(ROOT / "kernels/triton")!r})
from matmul import matmul
grid, constants = map(json.loads, sys.argv[1:])
a, b = (torch.from_numpy(numpy.fromfile(name, numpy.float16)).cuda() for name in "ab")
c = torch.empty({M * N}, dtype=torch.float16, device="cuda")
matmul[tuple(grid)](a, b, c, {M}, {N}, {K}, {K}, {N}, {N}, 1, **constants, num_stages=3)
c.cpu().numpy().tofile("jit")
"""


def run(*argv, code=0, cwd=None, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        list(map(str, argv)), cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def aot(gpu, tmp_path_factory):
    if given := os.environ.get("KJIT_TRITON_AOT"):
        return Path(given).resolve()
    out = tmp_path_factory.mktemp("triton")
    specs = [ROOT / f"specs/triton/{name}.json" for name in ("matmul", "softmax", "attention")]
    options = [word for name in NAMES for word in ("--only", name)]
    options += ["--arch", gpu.arch, "--out", out, "--cache-dir", out / "cache"]
    run(KJIT, "build", *specs, HERE / "tiles.json", *options)
    return out / "aot"


def launch_record(aot, gpu, name):
    rows = json.loads((aot / "index.json").read_text())["artifacts"]
    (row,) = (row for row in rows if (row["name"], row["archs"]) == (name, [gpu.arch]))
    return row["kernels"][0]["launch"]


@pytest.fixture(scope="module")
def problem(aot, gpu, tmp_path_factory):
    """A directory with the matrices a and b, the grid, and the constants."""
    directory = tmp_path_factory.mktemp("matmul")
    rng = np.random.default_rng(0)
    for name, size in ("a", M * K), ("b", K * N):
        rng.standard_normal(size).astype(np.float16).tofile(directory / name)
    constants = launch_record(aot, gpu, "triton_matmul_fp16")["constants"]
    return directory, [-(-N // constants["BLOCK_N"]), -(-M // constants["BLOCK_M"])], constants


@pytest.fixture(scope="module", params=["libkjit", "embed"])
def product(request, aot, problem):
    """What the C++ program makes of the problem."""
    directory, grid, _ = problem
    if request.param == "embed":
        run(KJIT, "embed", "triton_matmul_fp16", "--aot", aot, "-o", directory / "kernels")
        run("cc", "-c", "kernels.c", cwd=directory)
        flags = ["-DEMBEDDED", "-I.", "kernels.o"]
    else:
        flags = [f"-I{ROOT}/include", f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-lkjit"]
    program = directory / request.param
    run("c++", HERE / "run_matmul.cpp", *flags, "-ldl", "-pthread", "-o", program, cwd=directory)
    place = {"cwd": directory, "KJIT_AOT_PATH": aot, "KJIT_NO_JIT": 1}
    assert "c_column_stride" in run(program, *grid, M, N, K, 2, code=1, **place).stderr
    assert "16" in run(program, *grid, M, N, K - 1, 1, code=1, **place).stderr
    run(program, *grid, M, N, K, 1, **place)
    return np.fromfile(directory / "c", np.float16)


@pytest.fixture(scope="module")
def jit_product(problem):
    directory, grid, constants = problem
    pytest.importorskip("torch")
    arguments = map(json.dumps, (grid, constants))
    run(sys.executable, "-B", "-c", JIT, *arguments, cwd=directory, TRITON_CACHE_DIR=directory)
    return np.fromfile(directory / "jit", np.float16)


def test_the_matmul_from_cpp_agrees_with_numpy(problem, product):
    a, b = (np.fromfile(problem[0] / name, np.float16).astype(np.float32) for name in "ab")
    expected = a.reshape(M, K) @ b.reshape(K, N)
    np.testing.assert_allclose(product.reshape(M, N), expected, rtol=2e-3, atol=2e-3)


def test_the_matmul_from_cpp_equals_tritons_own_jit(product, jit_product):
    assert product.tobytes() == jit_product.tobytes()


class Options(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("aot", c_void_p), ("rest", c_uint64 * 7))


class Request(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("name", c_char_p), ("rest", c_uint64 * 7))


class Config(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("grid", c_uint32 * 3),
        ("rest", c_uint32 * 9),
        ("stream", c_void_p),
    )


@pytest.fixture(scope="module")
def launch(aot, gpu):
    """Launches a variant through libkjit's C interface."""
    library = ctypes.CDLL(str(LIBRARIES / "libkjit.so"))
    library.kjit_last_error.restype = c_char_p

    def call(function, *arguments):
        assert getattr(library, function)(*arguments) == 0, library.kjit_last_error()

    directories = (c_char_p * 2)(os.fsencode(aot))
    loader = c_void_p()
    options = Options(ctypes.sizeof(Options), ctypes.addressof(directories))
    call("kjit_loader_create", byref(options), byref(loader))

    def launch(name, grid, *arguments):
        module, kernel = c_void_p(), c_void_p()
        request = Request(ctypes.sizeof(Request), name.encode())
        call("kjit_load", loader, byref(request), byref(module))
        call("kjit_get_kernel", module, None, byref(kernel))
        values = [getattr(argument, "_as_parameter_", argument) for argument in arguments]
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        config = Config(ctypes.sizeof(Config), grid, stream=gpu.stream)
        call("kjit_launch", kernel, byref(config), pointers, None, c_size_t(len(values)))

    return launch


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def test_softmax(gpu, rng, launch):
    x = rng.standard_normal((7, 2500)).astype(np.float32)
    y = gpu.upload(np.zeros_like(x))
    launch("triton_softmax_fp32", (7, 1, 1), gpu.upload(x), y, c_int32(2500), c_int32(2500))
    np.testing.assert_allclose(gpu.download(y), softmax(x), rtol=1e-4)


@pytest.mark.parametrize("mask", ["full", "causal"])
def test_attention(gpu, rng, launch, mask):
    q, k, v = rng.standard_normal((3, 2, 150, 64)).astype(np.float16)
    out = gpu.upload(np.zeros_like(q))
    inputs = map(gpu.upload, (q, k, v))
    launch(f"triton_attention_{mask}", (3, 2, 1), *inputs, out, c_int32(150), c_float(0.125))
    scores = q.astype(np.float32) @ k.astype(np.float32).swapaxes(1, 2) * 0.125
    if mask == "causal":
        scores = np.where(np.tri(150, dtype=bool), scores, -np.inf)
    np.testing.assert_allclose(gpu.download(out), softmax(scores) @ v, atol=5e-3)


@pytest.mark.parametrize("name", ["double_tiles", "double_rows"])
def test_scratch_memory_and_clusters(aot, gpu, rng, launch, name):
    record = launch_record(aot, gpu, name)
    if gpu.major == 9:
        assert record["scratch"][0]["bytes"] > 0 or record["cluster"] == [2, 1, 1]
    x = rng.standard_normal((200, 64)).astype(np.float32)
    y = gpu.upload(np.zeros_like(x))
    launch(name, (7, 1, 1), gpu.upload(x), y, c_int32(200))
    np.testing.assert_array_equal(gpu.download(y), 2 * x)
