"""Exercises: matrix products in Triton. Each kernel computes C = A @ B, where A is M by K and B is K by N."""
# ruff: noqa: ANN001, ANN201 (Triton reads the annotations of its functions)

import triton
import triton.language as tl

GROUP = tl.constexpr(16)


@triton.jit
def row_by_row(number, tiles_down, tiles_across):
    """Return the row and the column of the tile of C that has this number."""
    return number // tiles_across, number % tiles_across


@triton.jit
def tiled(a_ptr, b_ptr, c_ptr, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, ORDER: tl.constexpr):
    tile_row, tile_col = ORDER(tl.program_id(0), tl.cdiv(M, BM), tl.cdiv(N, BN))
    ### BEGIN SOLUTION: compute and store this tile of C
    rows = tile_row * BM + tl.arange(0, BM)[:, None]
    cols = tile_col * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros([BM, BN], tl.float32)
    for start in range(0, K, BK):
        across = start + tl.arange(0, BK)[None, :]
        down = start + tl.arange(0, BK)[:, None]
        a = tl.load(a_ptr + rows * K + across, mask=(rows < M) & (across < K), other=0.0)
        b = tl.load(b_ptr + down * N + cols, mask=(down < K) & (cols < N), other=0.0)
        total = tl.dot(a, b, total)
    tl.store(c_ptr + rows * N + cols, total, mask=(rows < M) & (cols < N))
    ### END SOLUTION


@triton.jit
def grouped(number, tiles_down, tiles_across):
    ### BEGIN SOLUTION: return the row and the column of this tile
    in_a_group = GROUP * tiles_across
    top = number // in_a_group * GROUP
    height = tl.minimum(GROUP, tiles_down - top)
    within = number % in_a_group
    return top + within % height, within // height
    ### END SOLUTION


@triton.jit
def with_tma(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, ORDER: tl.constexpr):
    tile_row, tile_col = ORDER(tl.program_id(0), tl.cdiv(M, BM), tl.cdiv(N, BN))
    ### BEGIN SOLUTION: the same product, with descriptors in place of pointers
    sums = tl.zeros([BM, BN], tl.float32)
    for depth in range(0, K, BK):
        left = a.load([tile_row * BM, depth])
        right = b.load([depth, tile_col * BN])
        sums = tl.dot(left, right, sums)
    c.store([tile_row * BM, tile_col * BN], sums.to(c.dtype))
    ### END SOLUTION


@triton.jit
def persistent(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, ORDER: tl.constexpr):
    ### BEGIN SOLUTION: compute this program's share of the tiles
    tiles_down = tl.cdiv(M, BM)
    tiles_across = tl.cdiv(N, BN)
    for number in tl.range(tl.program_id(0), tiles_down * tiles_across, tl.num_programs(0), flatten=True):
        row, col = ORDER(number, tiles_down, tiles_across)
        block = tl.zeros([BM, BN], tl.float32)
        for step in range(tl.cdiv(K, BK)):
            block = tl.dot(a.load([row * BM, step * BK]), b.load([step * BK, col * BN]), block)
        c.store([row * BM, col * BN], block.to(c.dtype))
    ### END SOLUTION
