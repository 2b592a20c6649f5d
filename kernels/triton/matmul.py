"""c = a @ b for row-major matrices, summed in fp32."""

import triton
import triton.language as tl


@triton.jit
def matmul(
    a,
    b,
    c,
    m,
    n,
    k,
    a_stride,
    b_stride,
    c_stride,
    c_column_stride,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    """The grid is (ceil(n / BLOCK_N), ceil(m / BLOCK_M)). Strides count elements."""
    rows = (tl.program_id(1) * BLOCK_M + tl.arange(0, BLOCK_M))[:, None]
    columns = (tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]
    depth = tl.arange(0, BLOCK_K)
    left = a + rows.to(tl.int64) * a_stride + depth[None, :]
    right = b + depth[:, None].to(tl.int64) * b_stride + columns
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for done in range(0, k, BLOCK_K):
        inside = depth < k - done
        x = tl.load(left, (rows < m) & inside[None, :], 0.0)
        y = tl.load(right, inside[:, None] & (columns < n), 0.0)
        total = tl.dot(x, y, total)
        left += BLOCK_K
        right += BLOCK_K * b_stride
    place = c + rows.to(tl.int64) * c_stride + columns * c_column_stride
    tl.store(place, total.to(c.dtype.element_ty), (rows < m) & (columns < n))
