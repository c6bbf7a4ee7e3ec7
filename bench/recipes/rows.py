"""References and peers of the workloads in bench/rows.py."""

from functools import partial

import torch
from torch import Tensor

from ..cases import Case
from . import COPY, Recipe, Run, compiled, only

EPS = 1e-5  # The default in rmsnorm.tile.


def plain_rmsnorm(x: Tensor, w: Tensor) -> Tensor:
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + EPS) * w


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


RECIPES = {
    "softmax": Recipe(
        lambda x: torch.softmax(x, -1),
        {
            "copy": COPY,
            "torch": only(lambda x, y: torch.softmax(x, -1)),
            "triton": triton_rows,
            "torch.compile": compiled,
        },
    ),
    "rmsnorm": Recipe(
        plain_rmsnorm,
        {
            "copy": COPY,
            "torch": only(lambda x, w, y: torch.rms_norm(x, w.shape, w, EPS)),
            "triton": lambda case: triton_rows(case, EPS),
            "torch.compile": compiled,
        },
    ),
}
