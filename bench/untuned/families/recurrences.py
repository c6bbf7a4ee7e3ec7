"""Linear attention and Mamba's scan. PyTorch has neither, so the peers are written in Triton."""

import functools
import math

import torch
from torch import Tensor

from ..case import Case, Data, Jit, Run, Tile, family
from . import triton_kernels
from .common import BF16, lower_triangle, normal, poisoned


@family([(64, 8192)], [(1, 192)])
def linear_attention(H: int, S: int) -> Case:
    def make() -> Data:
        q, k, v = (normal(H, S, 128) for _ in range(3))
        return Data(q=q, k=k, v=v, g=torch.rand(H, S) * -0.05, o=poisoned(H, S, 128))

    def reference(d: Data) -> Tensor:
        heads, mask = [], lower_triangle(S)
        for h in range(H):
            decays = d.g[h].double().cumsum(0)
            weights = (decays[:, None] - decays).float().masked_fill(~mask, -math.inf).exp()
            heads.append((d.q[h].float() @ d.k[h].float().T * weights) @ d.v[h].float())
        return torch.stack(heads)

    def peer(warps: int) -> Run:
        kernel, arguments = triton_kernels.chunked_attention, ("q k v g o", S, 128, 64, 64)
        return Jit(
            kernel, (2, H), *arguments, gives="o", num_warps=warps, num_stages=3
        ).under_triton

    ours = functools.partial(Tile, "linear_attention.chunked", "q k v g o", gives="o")
    return Case(
        f"H{H} S{S}",
        make,
        reference,
        {"plain": ours(), "4 warps": ours(switches={"warps": 4}), "chunks of 128": ours(C=128)},
        {"triton, 4 warps": peer(4), "triton, 8 warps": peer(8)},
        8 * H * S * 128,
        beside_copy=True,
    )


@family([(8, 2048, 2048)], [(1, 2, 600)])
def selective_scan(B: int, D: int, S: int) -> Case:
    def make() -> Data:
        d = Data(u=normal(B, D, S), b=normal(B, 16, S), c=normal(B, 16, S), y=poisoned(B, D, S))
        d.dt, d.a = (torch.rand(B, D, S) * 0.1).to(BF16), -torch.rand(D, 16) * 4
        return d

    def reference(d: Data) -> Tensor:
        u, dt, b, c = (t.float().permute(2, 0, 1).contiguous() for t in (d.u, d.dt, d.b, d.c))
        h, y = torch.zeros(B, D, 16), []
        for t in range(S):
            h = (dt[t, :, :, None] * d.a).exp() * h + (dt[t] * u[t])[:, :, None] * b[t, :, None]
            y.append((h * c[t, :, None]).sum(-1))
        return torch.stack(y, -1)

    def peer(chunk: int, warps: int) -> Run:
        kernel, arguments = triton_kernels.selective_scan, ("u dt a b c y", D, S, 16, chunk)
        return Jit(kernel, (D, B), *arguments, gives="y", num_warps=warps).under_triton

    ours = functools.partial(Tile, "selective_scan.scan", "u dt a b c y", gives="y")
    return Case(
        f"B{B} D{D} S{S}",
        make,
        reference,
        {"plain": ours(), "one warp": ours(switches={"warps": 1}, C=64)},
        {"triton, 4 warps": peer(256, 4), "triton, one warp": peer(64, 1)},
        6 * B * D * S,
    )
