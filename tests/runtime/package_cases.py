"""The Python package against the stand-in driver.

tests/e2e/runtime runs these in the project that tests/e2e/runtime_project.py makes.
"""

import ctypes
import json
import os
import shutil
import signal
import struct
import subprocess
import sys
import threading
import types
from pathlib import Path

import kjit
import numpy as np
import pytest
from standins import FLOAT16, CupyArray, ExchangedTensor, Tensor, driver, import_cupy, launched

ONE = {"grid": 1, "block": 32}
SOURCE = "__global__ void k(float* x, float a, int n) { x[n] = a * FACTOR; }"


@pytest.fixture
def scale():
    return kjit.load("scale", n=1)


def test_it_imports_no_framework_and_is_typed():
    assert not {"torch", "cupy", "triton", "tvm_ffi"} & set(sys.modules)
    assert {"py.typed", "_native.pyi"} <= set(os.listdir(Path(kjit.__file__).parent))


def test_it_carries_the_executable():
    command = [sys.executable, "-m", "kjit", "--version"]
    assert kjit.__version__ in subprocess.check_output(command, text=True)


def test_a_prebuilt_is_found_by_name_or_manifest_with_no_process(monkeypatch):
    monkeypatch.setenv("KJIT_EXECUTABLE", "/nonexistent")
    loader = kjit.Loader()
    for module in (
        loader.load("scale_2"),
        loader.load("scale", n=np.int64(2)),
        loader.load("spec.json", "scale", n=2),
        loader.load(Path("spec.json").absolute(), "scale_2"),
    ):
        assert (module.name, module.origin, module.arch) == ("scale_2", "aot", "sm_90a")
        assert module.params == {"n": 2}
    assert repr(module) == "<kjit.Module scale_2 for sm_90a>"


def test_a_repeated_lookup_depends_on_parameters_directory_and_gpu(monkeypatch, tmp_path):
    first = kjit.load("spec.json", "scale", n=1)
    assert kjit.load("spec.json", "scale", n=1) is first
    assert kjit.load("spec.json", "scale", n=2).name == "scale_2"
    context = ctypes.c_void_p()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 2)
    driver.cuCtxPushCurrent_v2(context)
    assert kjit.load("spec.json", "scale", n=1).arch == "compute_80"
    driver.cuCtxPopCurrent_v2(ctypes.byref(context))
    kjit.forget()
    assert kjit.load("spec.json", "scale", n=1) is not first
    monkeypatch.chdir(tmp_path)
    with pytest.raises(kjit.UsageError, match=r"spec\.json"):
        kjit.load("spec.json", "scale", n=1)


def test_a_prebuilt_of_other_sources_is_passed_over_with_one_warning(tmp_path, capfd):
    for name in ("spec.json", "scale.cu", "several.cu"):
        shutil.copy(name, tmp_path)
    with (tmp_path / "scale.cu").open("a") as source:
        source.write("// edited\n")
    with kjit.Loader(no_jit=True) as loader, pytest.raises(kjit.Error, match="other sources"):
        loader.load(tmp_path / "spec.json", "scale", n=1)
    assert capfd.readouterr().err.count(".cubin: it is not used") == 1


def test_what_was_asked_for_is_recorded(tmp_path):
    loader = kjit.Loader(record=tmp_path / "asked.json")
    loader.load("scale", n=1)
    loader.load("spec.json", "scale", n=3)
    with pytest.raises(kjit.Error, match="n is 4, not 9"):
        loader.load("scale", n=9)
    rows = json.loads((tmp_path / "asked.json").read_text())["recorded"]
    assert sorted(row["params"]["n"] for row in rows) == [1, 3, 9]


def test_a_launch_reaches_the_driver_as_it_was_given(scale):
    launch = {"grid": (4, 2), "block": [8, 4], "cluster": 2, "shared_bytes": 99000, "pdl": True}
    assert launched(scale, "8 4 4", Tensor(0x1000, 1, offset=8), 2, -1, stream=0x55, **launch) == (
        "gpu 1 grid 4,2,1 block 8,4,1 shared 99000 stream 55 cluster 2,1,1 pdl 1"
        " args 0000000000001008 40000000 ffffffff"
    )
    arguments = (None, np.float32(1), np.int64(3))
    assert launched(scale.scale, "8 4 4", *arguments, device=1, cooperative=True, **ONE) == (
        "gpu 1 grid 1,1,1 block 32,1,1 shared 0 stream 0 cooperative 1"
        " args 0000000000000000 3f800000 00000003"
    )
    before = driver.standin_launches()
    scale(None, 1.0, 0, grid=(5, 0), block=32)
    assert driver.standin_launches() == before


def test_values_take_the_types_of_the_parameters():
    several = kjit.load("several")
    assert launched(several.typed, "8 2 1 1 8", 0x10, 1.5, True, 255, -(2**40), **ONE).endswith(
        "args 0000000000000010 3e00 01 ff ffffff0000000000"
    )
    triple = (ctypes.c_int * 3)(1, 2, 3)
    for given in (triple, struct.pack("3i", 1, 2, 3)):
        assert launched(several.plain, "1 12 8 8", 7, given, 2.0, Tensor(16), **ONE).endswith(
            "args 07 010000000200000003000000 4000000000000000 0000000000000010"
        )
    assert several.kernel("large").param_sizes == [5000, 2]
    assert len(several.kernels) == 4
    assert several.bounded.handle != 0
    with pytest.raises(AttributeError, match="no kernel named 'absent'"):
        several.absent()


@pytest.mark.parametrize(
    ("args", "launch", "message"),
    [
        ((None, 1.0), {}, "takes 3 arguments, not 2"),
        ((None, 1.0, 1.5), {}, "argument 3 is i32, and cannot be given as float"),
        ((None, 1.0, np.float32(1)), {}, "argument 3 is i32"),
        ((None, 1.0, 2**31), {}, "cannot hold 2147483648"),
        ((None, "1", 1), {}, "argument 2 is fp32, and cannot be given as str"),
        ((1.0, 1.0, 1), {}, r"argument 1 is \*fp32"),
        ((None, Tensor(16), 1), {}, "argument 2 is fp32"),
        ((None, 1.0, b"12345"), {}, "must have 4 bytes, not 5"),
        ((np.zeros(1, np.float32), 1.0, 1), {}, "CPU's memory"),
        ((Tensor(16, dtype=FLOAT16), 1.0, 1), {}, r"is \*fp32, and the tensor holds fp16"),
        ((None, 1.0, 1), {"grid": None}, "needs grid="),
        ((None, 1.0, 1), {"grid": (1, 1, 1, 1)}, "one to three"),
        ((None, 1.0, 1), {"grid": 2.0}, "one to three"),
        ((None, 1.0, 1), {"block": -1}, "one to three"),
        ((None, 1.0, 1), {"block": 2048}, "2048 threads in a block, and the GPU has at most 1024"),
        ((None, 1.0, 1), {"shared_bytes": 300000}, "301024 bytes .* the GPU has 232448"),
        ((None, 1.0, 1), {"stream": "mine"}, "stream must be"),
        ((None, 1.0, 1), {"device": "cuda"}, "device must be"),
    ],
)
def test_a_wrong_launch_is_refused(scale, args, launch, message):
    before = driver.standin_launches()
    with pytest.raises(kjit.Error, match=message):
        scale(*args, **ONE | launch)
    assert driver.standin_launches() == before


def test_the_stream_is_the_frameworks_current_one(scale, monkeypatch):
    def place(x, **launch):
        words = launched(scale, "8", x, 1.0, 1, **ONE, **launch).split()
        return words[1], words[9], words[-1].lstrip("0")

    assert place(Tensor(16)) == ("0", "0", "10")
    assert place(ExchangedTensor(32, 1)) == ("1", "721", "20")
    assert place(ExchangedTensor(32, 1), device=0) == ("0", "720", "20")
    assert place(Tensor(16), stream=types.SimpleNamespace(cuda_stream=3))[1] == "3"
    assert place(Tensor(16), stream=types.SimpleNamespace(__cuda_stream__=lambda: (0, 4)))[1] == "4"
    import_cupy(monkeypatch)
    assert place(CupyArray(48)) == ("0", "c00", "30")
    assert place(CupyArray(64, 1)) == ("1", "c01", "40")
    assert place(80) == ("0", "c00", "50")
    with pytest.raises(kjit.UsageError, match="holds fp16"):
        place(CupyArray(48, dtype=FLOAT16))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_hooks_surround_launches(scale):
    seen = []
    with kjit.hooks(seen.append, seen.append), kjit.hooks(lambda launch: 1 / 0):
        scale(None, 1.0, 1, grid=3, block=32, stream=5)
        with pytest.raises(kjit.Error, match="CUDA_ERROR_INVALID_HANDLE"):
            scale(None, 1.0, 1, stream=0xBAD, **ONE)
    scale(None, 1.0, 1, **ONE)
    assert seen[0] == ("scale_1", "scale<1>", (3, 1, 1), (32, 1, 1), 0, 5, False)
    assert [launch.failed for launch in seen] == [False, False, False, True]


def test_source_is_compiled_by_the_packages_own_executable(monkeypatch):
    monkeypatch.delenv("KJIT_EXECUTABLE")
    with kjit.Loader() as loader:
        module = loader.load_source(SOURCE, defines={"FACTOR": 3})
        assert module.origin == "compiled"
        assert launched(module, "8", Tensor(16), 1.0, 1, **ONE).endswith("10")
        with pytest.raises(kjit.Error, match='"FACTOR" is undefined'):
            loader.load_source(SOURCE)
    assert launched(module, "8", Tensor(32), 1.0, 1, **ONE).endswith("20")
    with pytest.raises(kjit.UsageError, match="closed"):
        loader.load_source(SOURCE)


def test_other_threads_and_signals_run_during_a_compile():
    reader, writer = os.pipe()
    os.set_inheritable(writer, True)
    loader = kjit.Loader()
    (module,) = loader.prefetch("jit.json", [{"gate": "python"}])
    assert not module.wait(0.01)
    os.close(writer)
    os.set_blocking(reader, False)
    assert os.read(reader, 1) == b"", "the child has inherited the pipe"

    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        module.wait()
    threading.Timer(0.05, Path("python.go").touch).start()
    assert loader.load("jit.json", gate="python").value() == 42
    assert module.is_library


def test_the_functions_of_a_library_are_called(tmp_path):
    (tmp_path / "m.c").write_text(
        "int add(float* x, float a, double b, long n, void* stream) {"
        "  for (long i = 0; i < n; ++i) x[i] += a + b;"
        "  return n < 0 ? n : (long)stream; }"
    )
    (tmp_path / "m.json").write_text(json.dumps({"name": "m", "sources": ["m.c"]}))
    library = kjit.load(tmp_path / "m.json")
    x = np.ones(3, np.float32)
    assert library.add(x, 2.0, ctypes.c_double(0.5), 2, None) == 0
    assert x.tolist() == [3.5, 3.5, 1]
    assert library.add(None, 0.0, 0.0, -7, None) == -7
    assert library.add(ExchangedTensor(16, 1), 0.0, 0.0, 0, kjit.STREAM) == 0x721
    with pytest.raises(kjit.UsageError, match="a library, not device code"):
        library(**ONE)
    with pytest.raises(AttributeError, match="exports no 'absent'"):
        library.absent()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_child_of_a_fork_looks_up_and_compiles(scale):
    kjit.load_source(SOURCE, defines={"FACTOR": 4})
    if (child := os.fork()) == 0:
        signal.alarm(100)
        try:
            scale(None, 1.0, 1, **ONE)
            os._exit(7 if kjit.load_source(SOURCE, defines={"FACTOR": 5}).wait() else 1)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    assert kjit.load_source(SOURCE, defines={"FACTOR": 5}).origin == "cache"
