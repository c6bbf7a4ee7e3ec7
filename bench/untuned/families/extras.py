"""Kernels that are timed on request, and are no part of the workloads' mean."""

import torch
from torch import Tensor

from ..case import Case, Data, Tile, family
from .common import normal, poisoned, unchecked


@family([(14336, 4096), (4096, 14336)], [(10, 256)])
def int4_vector(N: int, K: int) -> Case:
    def make() -> Data:
        w, scales = torch.randint(256, (N, K // 2), dtype=torch.uint8), torch.rand(N, K // 32)
        return Data(x=normal(K), w=w, s=scales.half(), y=poisoned(N), dense=normal(N, K))

    def reference(d: Data) -> Tensor:
        codes = torch.stack([d.w & 15, d.w >> 4], -1).view(N, -1, 32).float()
        return ((codes - 8) * d.s[..., None]).view(N, K) @ d.x.float()

    return Case(
        f"{N}x{K}",
        make,
        reference,
        {"plain": Tile("int4_vector.q4", "x w s y", gives="y", K=K)},
        {"cublas, bf16": unchecked(lambda d: d.x[None] @ d.dense.T)},
        N * K / 2 + N * K / 16,
        beside_copy=True,
    )
