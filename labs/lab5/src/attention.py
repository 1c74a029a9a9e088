"""Exercises: causal attention in Triton. q, k, v and the results are descriptors of shape (heads, length, WIDTH)."""
# ruff: noqa: ANN001, ANN201 (Triton reads the annotations of its functions)

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def load_rows(tensor, head, first):
    """Return a tile of one head's rows, from row `first` on. Rows beyond the end are zeros."""
    return tensor.load([head, first, 0]).reshape(tensor.block_shape[1], tensor.block_shape[2])


@triton.jit
def store_rows(tensor, head, first, tile):
    tensor.store([head, first, 0], tile.to(tensor.dtype)[None, :, :])


@triton.jit
def absorb(largest, total, result, scores, values):
    ### BEGIN SOLUTION: return the three running values, with this tile taken in
    new_largest = tl.maximum(largest, tl.max(scores, axis=1))
    powers = tl.exp2(scores - new_largest[:, None])
    correction = tl.exp2(largest - new_largest)
    total = total * correction + tl.sum(powers, axis=1)
    result = tl.dot(powers.to(values.dtype), values, result * correction[:, None])
    return new_largest, total, result
    ### END SOLUTION


@triton.jit
def every_tile(first, length, BM: tl.constexpr, BN: tl.constexpr):
    """Return the key at which masking must start, and the key before which the loop may stop."""
    return 0, length


@triton.jit
def forward(
    q, k, v, out, lse_ptr, length, scale,
    BM: tl.constexpr, BN: tl.constexpr, WIDTH: tl.constexpr, BOUNDS: tl.constexpr,
):  # fmt: skip
    head = tl.program_id(1)
    # The last queries have the most keys, so they start first.
    first = (tl.num_programs(0) - 1 - tl.program_id(0)) * BM
    mask_from, stop = BOUNDS(first, length, BM, BN)
    ### BEGIN SOLUTION: store these queries' rows of out, and their lse
    queries = load_rows(q, head, first)
    places = first + tl.arange(0, BM)
    largest = tl.full([BM], -float("inf"), tl.float32)
    total = tl.zeros([BM], tl.float32)
    result = tl.zeros([BM, WIDTH], tl.float32)
    for start in range(0, mask_from, BN):
        scores = tl.dot(queries, load_rows(k, head, start).T) * (scale * LOG2_E)
        largest, total, result = absorb(largest, total, result, scores, load_rows(v, head, start))
    for start in range(mask_from, stop, BN):
        scores = tl.dot(queries, load_rows(k, head, start).T) * (scale * LOG2_E)
        is_past = start + tl.arange(0, BN)[None, :] <= places[:, None]
        scores = tl.where(is_past, scores, -float("inf"))
        largest, total, result = absorb(largest, total, result, scores, load_rows(v, head, start))
    store_rows(out, head, first, result / total[:, None])
    tl.store(lse_ptr + head * length + places, largest + tl.log2(total), mask=places < length)
    ### END SOLUTION


@triton.jit
def causal_tiles(first, length, BM: tl.constexpr, BN: tl.constexpr):
    ### BEGIN SOLUTION: return mask_from and stop, for the queries from `first` on
    seen_by_all = (first + 1) // BN * BN
    seen_by_any = tl.minimum(first + BM, length)
    return seen_by_all, seen_by_any
    ### END SOLUTION


@triton.jit
def query_gradient(
    q, k, v, d_out, lse_ptr, delta_ptr, dq, length, scale, BM: tl.constexpr, BN: tl.constexpr, WIDTH: tl.constexpr
):
    head = tl.program_id(1)
    first = (tl.num_programs(0) - 1 - tl.program_id(0)) * BM
    ### BEGIN SOLUTION: store these queries' rows of dq
    own = first + tl.arange(0, BM)
    queries = load_rows(q, head, first)
    upstream = load_rows(d_out, head, first)
    lse = tl.load(lse_ptr + head * length + own, mask=own < length, other=0.0)
    delta = tl.load(delta_ptr + head * length + own, mask=own < length, other=0.0)
    gradient = tl.zeros([BM, WIDTH], tl.float32)
    for start in range(0, first + BM, BN):
        keys = load_rows(k, head, start)
        p = tl.exp2(tl.dot(queries, keys.T) * (scale * LOG2_E) - lse[:, None])
        p = tl.where(start + tl.arange(0, BN)[None, :] <= own[:, None], p, 0.0)
        ds = p * (tl.dot(upstream, load_rows(v, head, start).T) - delta[:, None])
        gradient = tl.dot(ds.to(keys.dtype), keys, gradient)
    store_rows(dq, head, first, gradient * scale)
    ### END SOLUTION


@triton.jit
def key_gradients(
    q, k, v, d_out, lse_ptr, delta_ptr, dk, dv, length, scale, BM: tl.constexpr, BN: tl.constexpr, WIDTH: tl.constexpr
):
    head = tl.program_id(1)
    first = tl.program_id(0) * BN
    ### BEGIN SOLUTION: store these keys' rows of dk and dv
    keys = load_rows(k, head, first)
    values = load_rows(v, head, first)
    for_keys = tl.zeros([BN, WIDTH], tl.float32)
    for_values = tl.zeros([BN, WIDTH], tl.float32)
    for start in range(first, length, BM):
        readers = start + tl.arange(0, BM)
        queries = load_rows(q, head, start)
        upstream = load_rows(d_out, head, start)
        lse = tl.load(lse_ptr + head * length + readers, mask=readers < length, other=0.0)
        delta = tl.load(delta_ptr + head * length + readers, mask=readers < length, other=0.0)
        pt = tl.exp2(tl.dot(keys, queries.T) * (scale * LOG2_E) - lse[None, :])
        pt = tl.where(first + tl.arange(0, BN)[:, None] <= readers[None, :], pt, 0.0)
        for_values = tl.dot(pt.to(upstream.dtype), upstream, for_values)
        dst = pt * (tl.dot(values, upstream.T) - delta[None, :])
        for_keys = tl.dot(dst.to(queries.dtype), queries, for_keys)
    store_rows(dk, head, first, for_keys * scale)
    store_rows(dv, head, first, for_values)
    ### END SOLUTION
