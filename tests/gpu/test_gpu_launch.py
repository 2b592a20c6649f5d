"""What a launch through libkjit can ask for, with PyTorch and CuPy, and the driver's figures."""

import ctypes
import gc
import importlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_int, c_size_t, c_void_p

import pytest
from gpu_runtime import KJIT, ROOT, SITE, run

pytestmark = pytest.mark.bindings

MANIFEST = ROOT / "tests/gpu/runtime/features.json"
N = 1000
COVER = {"grid": 4, "block": 256}
# A tenth of a second at 2 GHz.
CYCLES = 200_000_000


@pytest.fixture(scope="module")
def kjit(gpu):
    sys.path.insert(0, str(SITE))
    try:
        return importlib.import_module("kjit")
    finally:
        sys.path.remove(str(SITE))


@pytest.fixture(scope="module")
def torch(gpu):
    return pytest.importorskip("torch")


@pytest.fixture
def hopper(gpu):
    if gpu.major < 9:
        pytest.skip(f"needs sm_90 or later, and the GPU is {gpu.arch}")


@pytest.fixture(scope="module")
def out(gpu, tmp_path_factory):
    out = tmp_path_factory.mktemp("features")
    places = ["--out", out, "--cache-dir", out / "cache"]
    run(KJIT, "build", MANIFEST, "--only", "features_nvcc", "--arch", gpu.arch, *places)
    return out


@pytest.fixture(scope="module")
def loader(kjit, out):
    with kjit.Loader(aot=out, cache_dir=out / "cache") as made:
        yield made


@pytest.fixture(scope="module", params=["prebuilt", "on demand"])
def features(request, loader):
    is_prebuilt = request.param == "prebuilt"
    module = (
        loader.load("features_nvcc") if is_prebuilt else loader.load(MANIFEST, "features_nvrtc")
    )
    assert module.origin == ("aot" if is_prebuilt else "compiled")
    return module


class Affine(ctypes.Structure):
    _fields_ = (("gain", ctypes.c_double), ("flip", ctypes.c_byte), ("offset", ctypes.c_float))


def test_arguments_of_every_size(features, torch):
    out = torch.zeros(7, dtype=torch.float64, device="cuda")
    features.values(out[1:], 5, Affine(1.5, 3, -2.5), -(2**40), True, grid=1, block=1)
    assert out.tolist() == [0, 5, 1.5, 3, -2.5, -(2**40), 1]


def test_pytorchs_current_stream_orders_the_launch(kjit, features, torch):
    x, y = torch.zeros(2, N, device="cuda")
    features.axpy(y, x, 0, N, **COVER)
    torch.cuda.synchronize()
    stream, seen = torch.cuda.Stream(), []
    with torch.cuda.stream(stream), kjit.hooks(lambda launch: seen.append(launch.stream)):
        torch.cuda._sleep(CYCLES)
        x.fill_(3)
        features.axpy(y, x, 2, N, **COVER)
        features.axpy(y.data_ptr(), x.data_ptr(), 1, N, **COVER)
    with kjit.hooks(lambda launch: seen.append(launch.stream)):
        features.axpy(y, x, 1, N, **COVER, stream=stream)
    stream.synchronize()
    assert seen == [stream.cuda_stream] * 3
    assert y.tolist() == [12] * N


def test_cupys_arrays_and_current_stream(kjit, features):
    cupy = pytest.importorskip("cupy")
    seen = []
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, y = cupy.arange(N + 8, dtype=cupy.float32), cupy.ones(N, cupy.float32)
        with kjit.hooks(lambda launch: seen.append(launch.stream)):
            features.axpy(y, x[8:], 2, N, **COVER)
            features.axpy(y, x, 1, N, **COVER, stream=stream)
        assert y.get().tolist() == [1 + 2 * (i + 8) + i for i in range(N)]
        with pytest.raises(kjit.UsageError, match="holds fp64"):
            features.axpy(cupy.empty(N), x, 2, N, **COVER)
    assert seen == [stream.ptr] * 2


def test_a_thread_that_has_no_context(features, torch):
    x, y = torch.ones(2, N, device="cuda")
    torch.cuda.synchronize()
    for pointers in ((y, x), (y.data_ptr(), x.data_ptr())):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(features.axpy, *pointers, 2, N, **COVER, stream=0).result()
    assert y.tolist() == [5] * N


@pytest.mark.parametrize("kib", [4, 48, 96, "all"])
def test_dynamic_shared_memory(kjit, features, torch, kib):
    most = torch.cuda.get_device_properties(0).shared_memory_per_block_optin
    size = most - 1024 if kib == "all" else kib * 1024
    data = torch.arange(size // 4, dtype=torch.int32, device="cuda")
    features.reverse(data, len(data), grid=1, block=256, shared_bytes=size)
    assert torch.equal(data.cpu(), torch.arange(len(data), dtype=torch.int32).flip(0))
    with pytest.raises(kjit.Error, match=f"{most + 1024} bytes .* the GPU has {most}"):
        features.reverse(data, len(data), grid=1, block=256, shared_bytes=most)


def test_too_many_threads_give_both_numbers(kjit, features):
    with pytest.raises(kjit.Error, match="2048 threads in a block, and the GPU has at most 1024"):
        features.axpy(None, None, 0, 0, grid=1, block=(64, 32))
    with pytest.raises(kjit.Error, match=r"256 threads in a block, .* allow 128"):
        features.bounded(None, 0, grid=1, block=256)


def test_a_cooperative_grid_must_fit_the_gpu(kjit, features):
    features.axpy(None, None, 0, 0, grid=2, block=256, cooperative=True)
    with pytest.raises(kjit.Error, match="COOPERATIVE_LAUNCH_TOO_LARGE"):
        features.axpy(None, None, 0, 0, grid=100000, block=256, cooperative=True)


@pytest.mark.parametrize("size", [1, 2, 8, 16])
def test_clusters_share_memory(features, torch, hopper, size):
    out = torch.zeros(32, 2, dtype=torch.int32, device="cuda")
    features.neighbours(out, grid=32, block=32, cluster=size)
    assert out.tolist() == [[size, i // size * size + (i + 1) % size] for i in range(32)]


@pytest.mark.parametrize("pdl", [False, True])
def test_a_dependent_launch_overlaps_the_one_before(features, torch, hopper, pdl):
    with torch.cuda.stream(torch.cuda.Stream()):
        # The first round loads the kernels, which may wait for the GPU.
        for cycles in (0, 5 * CYCLES):
            state = torch.zeros(4, dtype=torch.int32, device="cuda")
            torch.cuda.synchronize()
            features.first(state, cycles, grid=1, block=1)
            features.second(state, grid=1, block=1, pdl=pdl)
        assert state.tolist() == [1, int(pdl), 42, 42]


def test_a_library_is_compiled_on_demand_and_called(kjit, loader, torch):
    library = loader.load(MANIFEST, "launcher")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(N, device="cuda")
        assert library.fill(x, 2.5, N, kjit.STREAM) == 0
        assert x.tolist() == [2.5] * N


def test_a_triton_kernel_is_compiled_on_demand_and_launched(loader, torch):
    pytest.importorskip("triton")
    softmax = loader.load(ROOT / "specs/triton/softmax.json", dtype="fp32")
    x = torch.randn(7, 2500, device="cuda")
    y = torch.empty_like(x)
    softmax(x, y, 2500, 2500, grid=7)
    torch.testing.assert_close(y, x.softmax(-1))


def test_the_figures_are_the_drivers(gpu, features):
    rows = json.loads(run(KJIT, "inspect", features.path, "--json").stdout)["kernels"]
    assert {row["symbol"] for row in rows} == {kernel.symbol for kernel in features.kernels}
    assert any(row["spill_bytes"] > 0 for row in rows)
    wrong = []
    for row in rows:
        kernel, fit = features.kernel(row["symbol"]), row["occupancy"]
        handle = c_void_p(kernel.handle)
        # The attributes NUM_REGS, SHARED_SIZE_BYTES and LOCAL_SIZE_BYTES.
        theirs = [
            gpu.get(c_int(), "cuFuncGetAttribute", which, handle).value for which in (4, 1, 3)
        ]
        query = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
        theirs.append(gpu.get(c_int(), query, handle, fit["threads"], c_size_t(0)).value)
        for index in range(len(kernel.param_sizes)):
            offset, size = c_size_t(), c_size_t()
            pointers = map(ctypes.byref, (offset, size))
            gpu.call("cuFuncGetParamInfo", handle, c_size_t(index), *pointers)
            theirs.append(size.value)
        ours = [row["registers"], row["shared_bytes"], row["stack_bytes"], fit["blocks"]]
        ours += kernel.param_sizes
        line = f"{row['name']}: kjit {ours}, driver {theirs}"
        print("registers, shared, stack, blocks and parameters of", line)
        if ours != theirs or [kernel.registers, kernel.shared_bytes] != theirs[:2]:
            wrong.append(line)
    assert not wrong, "\n".join(wrong)


# These come last, since a capture that fails can spoil what follows.


def test_a_graph_holds_clusters_shared_memory_and_dependent_launches(features, torch, hopper):
    data = torch.arange(40000, dtype=torch.int32, device="cuda")
    out = torch.zeros(8, dtype=torch.int32, device="cuda")
    state = torch.zeros(4, dtype=torch.int32, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        features.reverse(data, len(data), grid=1, block=256, shared_bytes=4 * len(data))
        features.neighbours(out, grid=4, block=32, cluster=2)
        features.first(state, CYCLES, grid=1, block=1)
        features.second(state, grid=1, block=1, pdl=True)
    assert (data[0].item(), out.sum().item(), state.sum().item()) == (0, 0, 0)
    graph.replay()
    assert data[0].item() == len(data) - 1
    assert out.tolist() == [2, 1, 2, 0, 2, 3, 2, 2]
    assert state.tolist() == [1, 1, 42, 42]


def test_a_graph_takes_a_first_launch_and_outlives_the_module(kjit, out, torch):
    x, y = torch.ones(2, N, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with kjit.Loader(aot=out) as loader, torch.cuda.graph(graph):
        loader.load("features_nvcc").axpy(y, x, 2, N, **COVER)
    gc.collect()
    assert y[0].item() == 1
    for _ in range(3):
        graph.replay()
    assert y.tolist() == [7] * N
