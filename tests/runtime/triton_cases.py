"""Triton kernels through libkjit, against the stand-in driver."""

import kjit
import pytest
from standins import Tensor, driver, launched

NULL = "0" * 16


def test_the_launch_record_gives_block_shared_memory_and_arguments():
    scale = kjit.load("scale")
    assert scale.constants["BLOCK"] == 256
    assert launched(scale, "8 4 4 8 8", Tensor(32), 9, 1, 2.0, grid=(3, 2)) == (
        f"gpu 0 grid 3,2,1 block 128,1,1 shared {scale.kernel().shared_bytes} stream 0"
        f" args 0000000000000020 00000009 40000000 {NULL} {NULL}"
    )


@pytest.mark.parametrize(
    ("args", "launch", "message"),
    [
        ((Tensor(8), 9, 1, 2.0), {}, r"argument 1 \(x\) being a multiple of 16"),
        ((Tensor(32), 9, 2, 2.0), {}, r"argument 3 \(step\) being 1, not 2"),
        ((Tensor(32), -9, 1, 2.0), {}, "u32, which cannot hold -9"),
        ((Tensor(32), 9, 1, 2.0), {"block": 64}, r"Triton fixed its block \(128 threads\)"),
    ],
)
def test_what_was_compiled_in_is_checked(args, launch, message):
    with pytest.raises(kjit.UsageError, match=message):
        kjit.load("scale")(*args, grid=1, **launch)


def test_scratch_memory_is_aligned_and_freed():
    seen = launched(kjit.load("double_tiles"), "8 8 4 8", Tensor(16), Tensor(32), 1, grid=7)
    # The stand-in puts the size in the upper half of an odd address.
    size, offset = divmod(int(seen.split()[-1], 16), 2**32)
    assert size >= 7 * 2 * 128 + offset
    assert offset == 128
    assert driver.standin_buffers() == 0


def test_a_program_of_several_blocks_is_a_cluster():
    seen = launched(kjit.load("double_rows"), "", Tensor(16), Tensor(32), 1, grid=7)
    assert "grid 14,1,1" in seen
    assert "cluster 2,1,1" in seen
