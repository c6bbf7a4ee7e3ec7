# TileLang's kernel language is not typed Python.
# mypy: ignore-errors
"""The TileLang peer: a pipelined GEMM, compiled for each size."""

import functools

import tilelang
import tilelang.language as T


@functools.cache
def gemm(M, N, K, is_transposed, BM, BN, BK, threads, stages):
    b_shape, b_tile = ((N, K), (BN, BK)) if is_transposed else ((K, N), (BK, BN))

    @T.prim_func
    def kernel(
        a: T.Tensor((M, K), "bfloat16"),
        b: T.Tensor(b_shape, "bfloat16"),
        c: T.Tensor((M, N), "bfloat16"),
    ):
        with T.Kernel(T.ceildiv(N, BN), T.ceildiv(M, BM), threads=threads) as (j, i):
            x = T.alloc_shared((BM, BK), "bfloat16")
            y = T.alloc_shared(b_tile, "bfloat16")
            total = T.alloc_fragment((BM, BN), "float32")
            T.use_swizzle(panel_size=8)
            T.clear(total)
            for step in T.Pipelined(T.ceildiv(K, BK), num_stages=stages):
                T.copy(a[i * BM, step * BK], x)
                if is_transposed:
                    T.copy(b[j * BN, step * BK], y)
                else:
                    T.copy(b[step * BK, j * BN], y)
                T.gemm(x, y, total, transpose_B=is_transposed)
            T.copy(total, c[i * BM, j * BN])

    return tilelang.compile(kernel)
