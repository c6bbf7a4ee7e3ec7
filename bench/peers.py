"""Each workload's reference, and the peers that compute the same thing."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from .cases import Case

EPS = 1e-5  # The default in rmsnorm.tile.

# Takes a workload's views, and returns the tensor that holds the result.
Run = Callable[..., Tensor]
# Gives the ways to run a case, by label. The fastest stands for the peer.
Peer = Callable[[Case], dict[str, Run]]


def plain_rmsnorm(x: Tensor, w: Tensor) -> Tensor:
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + EPS) * w


# These take the inputs alone, as float64.
REFERENCES: dict[str, Callable[..., Tensor]] = {
    "gemm": lambda a, b: a @ b,
    "gemm_nt": lambda a, b: a @ b.T,
    "softmax": lambda x: torch.softmax(x, -1),
    "rmsnorm": plain_rmsnorm,
}


def reference(case: Case, views: list[Tensor]) -> Tensor:
    return REFERENCES[case.workload.name](*(v.double() for v in views[:-1]))


def only(run: Run) -> Peer:
    return lambda case: {"": run}


def compiled(case: Case) -> dict[str, Run]:
    """torch.compile of the reference, computed in f32."""
    formula = REFERENCES[case.workload.name]
    torch.compiler.reset()  # Or it gives up after a few shapes.
    function = torch.compile(
        lambda *inputs: formula(*(v.float() for v in inputs)).bfloat16(),
        dynamic=False,
    )
    return {"": lambda *views: function(*views[:-1])}


# BM, BN, BK, warps, stages.
TRITON_TILES = (
    (128, 256, 64, 8, 3),
    (256, 128, 64, 8, 4),
    (128, 128, 64, 4, 4),
    (128, 64, 128, 4, 4),
    (64, 128, 64, 4, 5),
    (64, 64, 128, 4, 4),
    (16, 64, 256, 4, 4),
    (16, 32, 256, 2, 5),
)


def triton_gemm(case: Case) -> dict[str, Run]:
    from .triton_kernels import gemm

    m, n, k = case.sizes
    b_strides = (n, 1) if case.workload.shapes[1] == "KN" else (1, k)

    def run(tile: tuple[int, ...], a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        bm, bn, bk, warps, stages = tile
        grid = (-(-m // bm) * -(-n // bn),)
        arguments = (a, b, c, m, n, k, *b_strides, bm, bn, bk, k % bk == 0)
        gemm[grid](*arguments, num_warps=warps, num_stages=stages)
        return c

    # Each choice costs a compilation, so leave out tiles far from M's size.
    return {
        "{}x{}x{}, {} warps, {} stages".format(*tile): partial(run, tile)
        for tile in TRITON_TILES
        if (tile[0] <= 64 if m <= 64 else tile[0] >= 64)
    }


def triton_rows(case: Case, *scalars: float) -> dict[str, Run]:
    from . import triton_kernels

    kernel = getattr(triton_kernels, case.workload.name)
    rows, length = case.sizes
    block = 1 << (length - 1).bit_length()

    def run(warps: int, *views: Tensor) -> Tensor:
        kernel[(rows,)](*views, length, *scalars, BLOCK=block, num_warps=warps)
        return views[-1]

    # From 8 to 64 elements for each thread, as far as a block allows.
    counts = {min(max(block // (32 * each), 1), 32) for each in (8, 16, 32, 64)}
    return {f"{warps} warps": partial(run, warps) for warps in sorted(counts)}


COPY = only(lambda *views: views[-1].copy_(views[0]))
PEERS: dict[str, dict[str, Peer]] = {
    "gemm": {
        "cublas": only(lambda a, b, c: torch.matmul(a, b, out=c)),
        "triton": triton_gemm,
    },
    "gemm_nt": {
        "cublas": only(lambda a, b, c: torch.matmul(a, b.T, out=c)),
        "triton": triton_gemm,
    },
    "softmax": {
        "copy": COPY,
        "torch": only(lambda x, y: torch.softmax(x, -1)),
        "triton": triton_rows,
        "torch.compile": compiled,
    },
    "rmsnorm": {
        "copy": COPY,
        "torch": only(lambda x, w, y: torch.rms_norm(x, w.shape, w, EPS)),
        "triton": lambda case: triton_rows(case, EPS),
        "torch.compile": compiled,
    },
}
