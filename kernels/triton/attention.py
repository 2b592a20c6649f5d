"""Self-attention in one pass over the keys, with a running softmax."""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def attention(
    q,
    k,
    v,
    out,
    length,
    scale,
    HEAD_DIM: tl.constexpr,
    BLOCK_Q: tl.constexpr,
    BLOCK_K: tl.constexpr,
    CAUSAL: tl.constexpr,
):
    """All four are dense [heads, length, HEAD_DIM]. The grid is (ceil(length / BLOCK_Q), heads)."""
    head = tl.program_id(1).to(tl.int64) * length * HEAD_DIM
    dims = head + tl.arange(0, HEAD_DIM)[None, :]
    first = tl.program_id(0) * BLOCK_Q
    rows = (first + tl.arange(0, BLOCK_Q))[:, None]
    queries = tl.load(q + rows * HEAD_DIM + dims, rows < length, 0.0)

    peak = tl.full((BLOCK_Q,), float("-inf"), tl.float32)
    total = tl.zeros((BLOCK_Q,), tl.float32)
    mixed = tl.zeros((BLOCK_Q, HEAD_DIM), tl.float32)
    end = length
    if CAUSAL:
        end = tl.minimum(length, first + BLOCK_Q)
    for start in range(0, end, BLOCK_K):
        at = start + tl.arange(0, BLOCK_K)
        places = at[:, None] * HEAD_DIM + dims
        keys = tl.load(k + places, at[:, None] < length, 0.0)
        values = tl.load(v + places, at[:, None] < length, 0.0)
        seen = at[None, :] < length
        if CAUSAL:
            seen = seen & (at[None, :] <= rows)
        scores = tl.dot(queries, tl.trans(keys)) * (scale * LOG2_E)
        scores = tl.where(seen, scores, float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp2(scores - higher[:, None])
        fade = tl.exp2(peak - higher)
        total = total * fade + tl.sum(weights, 1)
        mixed = tl.dot(weights.to(values.dtype), values, mixed * fade[:, None])
        peak = higher
    result = (mixed / total[:, None]).to(out.dtype.element_ty)
    tl.store(out + rows * HEAD_DIM + dims, result, rows < length)
