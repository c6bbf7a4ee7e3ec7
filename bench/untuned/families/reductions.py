"""Sampling, and reductions and scans along columns or over a whole array."""

import functools

import torch
from torch import Tensor

from ..case import Case, Data, Tile, family
from .common import F32, compiled, normal, poisoned


@family([(1, 128256), (64, 128256)], [(2, 9000)])
def top_k(B: int, V: int) -> Case:
    def make() -> Data:
        values, ids = poisoned(B, 64, dtype=F32), poisoned(B, 64, dtype=torch.int64)
        return Data(logits=normal(B, V, dtype=F32), values=values, ids=ids)

    def by_torch(d: Data) -> list[Tensor]:
        return list(d.logits.topk(64))

    ours = functools.partial(Tile, "sampling.top_k", "logits values ids", gives="values ids")
    return Case(
        f"B{B} V{V}",
        make,
        by_torch,
        {"plain": ours(), "16 warps": ours(switches={"warps": 16})},
        {"torch": by_torch},
        4 * B * V,
        beside_copy=B > 1,
        tolerance=0,
    )


@family([(64, 128256)], [(2, 20000)])
def top_p(B: int, V: int) -> Case:
    def by_sorting(logits: Tensor) -> Tensor:
        probs, order = logits.softmax(-1).sort(descending=True)
        probs = probs.masked_fill(probs.cumsum(-1) - probs >= 0.9, 0)
        return torch.empty_like(probs).scatter_(-1, order, probs / probs.sum(-1, keepdim=True))

    ours = functools.partial(Tile, "sampling.top_p", "logits probs", 0.9, gives="probs")
    return Case(
        f"B{B} V{V}",
        lambda: Data(logits=normal(B, V, dtype=F32, scale=3), probs=poisoned(B, V, dtype=F32)),
        lambda d: by_sorting(d.logits.double()),
        {"plain": ours(), "unrolled": ours(UNROLL=True), "32 warps": ours(switches={"warps": 32})},
        {"torch": lambda d: by_sorting(d.logits)},
        8 * B * V,
        beside_copy=True,
        tolerance=0.2,
    )


@family([(16384, 4096), (1048576, 64)], [(9000, 64)])
def column_sum(M: int, N: int) -> Case:
    fused = compiled(lambda x: x.sum(0, dtype=F32))
    ours = functools.partial(Tile, "columns.column_sum", "x y", gives="y")
    staged = Tile("columns.staged_sum", "x y", gives="y", switches={"fuse": 0}, WIDE=min(N, 256))
    return Case(
        f"{M}x{N}",
        lambda: Data(x=normal(M, N), y=poisoned(N, dtype=F32)),
        lambda d: d.x.double().sum(0),
        {
            "plain": ours(),
            "other width": ours(BLOCK=64 if N > 64 else 16),
            "?spread=4": ours(switches={"spread": 4}),
            "?split by hand": staged,
        },
        {"torch": lambda d: d.x.sum(0, dtype=F32)},
        2 * M * N,
        slow_peers={"compile": lambda d: fused(d.x)},
        beside_copy=True,
        tolerance=1e-4,
    )


@family([(4096, 16384), (32768, 2048)], [(600, 64)])
def column_softmax(M: int, N: int) -> Case:
    fused = compiled(lambda x: x.softmax(0))
    ours = functools.partial(Tile, "columns.column_softmax", "x y", gives="y")
    return Case(
        f"{M}x{N}",
        lambda: Data(x=normal(M, N), y=poisoned(M, N)),
        lambda d: d.x.float().softmax(0),
        {"plain": ours(), "64 wide": ours(BLOCK=64), "?spread=4": ours(switches={"spread": 4})},
        {"torch": lambda d: d.x.softmax(0)},
        4 * M * N,
        slow_peers={"compile": lambda d: fused(d.x)},
        beside_copy=True,
    )


def whole_array(operation: str) -> dict[str, Tile]:
    staged = functools.partial(Tile, f"whole_array.staged_{operation}", "x y", gives="y")
    return {
        "plain": Tile(f"whole_array.plain_{operation}", "x y", gives="y"),
        "staged": staged(),
        "?staged, fuse=0": staged(switches={"fuse": 0}),
    }


@family([(2**26,)], [(300000,)])
def array_sum(N: int) -> Case:
    return Case(
        str(N),
        lambda: Data(x=torch.rand(N), y=poisoned(1, dtype=F32)),
        lambda d: d.x.double().sum(),
        whole_array("sum"),
        {"torch": lambda d: d.x.sum()},
        4 * N,
        beside_copy=True,
        tolerance=1e-4,
    )


@family([(2**26,)], [(50000,)])
def array_cumsum(N: int) -> Case:
    return Case(
        str(N),
        lambda: Data(x=normal(N, dtype=F32), y=poisoned(N, dtype=F32)),
        lambda d: d.x.double().cumsum(0),
        whole_array("cumsum"),
        {"torch": lambda d: torch.cumsum(d.x, 0, out=d.y)},
        8 * N,
        beside_copy=True,
        tolerance=1e-4,
    )
