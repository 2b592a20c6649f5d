"""Softmax over rows of any length."""

import triton
import triton.language as tl


@triton.jit
def softmax(x, y, columns, stride, BLOCK: tl.constexpr):
    """One program for each row. The first pass keeps a running maximum and sum."""
    row = tl.program_id(0).to(tl.int64) * stride
    # Finite, so that a block of nothing but -inf subtracts to -inf, not to NaN.
    peak = -3.0e38
    total = 0.0
    for start in range(0, columns, BLOCK):
        at = start + tl.arange(0, BLOCK)
        values = tl.load(x + row + at, at < columns, float("-inf")).to(tl.float32)
        higher = tl.maximum(peak, tl.max(values, 0))
        total = total * tl.exp(peak - higher) + tl.sum(tl.exp(values - higher), 0)
        peak = higher
    for start in range(0, columns, BLOCK):
        at = start + tl.arange(0, BLOCK)
        values = tl.load(x + row + at, at < columns, 0.0).to(tl.float32)
        tl.store(y + row + at, (tl.exp(values - peak) / total).to(y.dtype.element_ty), at < columns)
