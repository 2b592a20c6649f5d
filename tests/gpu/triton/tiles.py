"""A kernel that needs scratch memory on Hopper, where it makes its descriptors itself."""

import triton
import triton.language as tl


@triton.jit
def double_tiles(x, y, rows):
    source = tl.make_tensor_descriptor(x, [rows, 64], [64, 1], [32, 64])
    target = tl.make_tensor_descriptor(y, [rows, 64], [64, 1], [32, 64])
    row = tl.program_id(0) * 32
    target.store([row, 0], source.load([row, 0]) * 2)


@triton.jit
def double_rows(x, y, rows):
    at = tl.program_id(0) * 32 * 64 + tl.arange(0, 32 * 64)
    tl.store(y + at, tl.load(x + at, at < rows * 64) * 2, at < rows * 64)
