"""The Python package with the real tvm-ffi, and a PyTorch that has only CPU tensors."""

import os
import sys

import kjit
import pytest
import torch


class Plain(torch.Tensor):
    """As the tensors of a PyTorch from before DLPack's C interface."""

    __dlpack_c_exchange_api__ = None


def test_a_tvm_ffi_library_is_called_through_tvm_ffi():
    assert "tvm_ffi" not in sys.modules
    library = kjit.Loader(aot=os.environ["FFI_AOT"], no_jit=True).load("ffi")
    x = torch.arange(3.0)
    library.add_one(x)
    assert x.tolist() == [1, 2, 3]
    with pytest.raises(TypeError, match="takes one tensor"):
        library.add_one()


@pytest.mark.parametrize("kind", [torch.Tensor, Plain])
def test_tensors_are_read_through_dlpack(kind):
    whole = torch.arange(4.0, requires_grad=True)
    x = whole[2:].as_subclass(kind)
    assert kjit.Loader(aot=os.environ["FFI_AOT"]).load("ffi").first(x) == 2
    with pytest.raises(kjit.UsageError, match="CPU's memory"):
        kjit.load("scale_1")(x, 1.0, 1, grid=1, block=32)
