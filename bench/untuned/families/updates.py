"""Steps that pass once over large arrays: stencils, a scatter and an optimiser."""

import functools
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..case import Case, Data, Tile, family
from .common import F32, I32, compiled, normal, poisoned


@family(
    [((8192, 8192), 1), ((256, 512, 512), 1), ((256, 512, 512), 4)],
    [((40, 200), 1), ((9, 10, 132), 4)],
)
def stencil(shape: tuple[int, ...], R: int) -> Case:
    def star(x: Tensor) -> Tensor:
        padded, y = F.pad(x, (R,) * 2 * x.dim()), 0.5 * x
        for axis in range(x.dim()):
            for step in [step for step in range(-R, R + 1) if step]:
                starts = [R + step * (a == axis) for a in range(x.dim())]
                at = tuple(slice(starts[a], starts[a] + n) for a, n in enumerate(shape))
                y = y + padded[at] * (0.125 if x.dim() == 2 else 0.1 / abs(step))
        return y

    fused = compiled(star)
    ours = functools.partial(Tile, "stencil.star", "x y", gives="y", R=R)
    candidates = {"plain": ours(), "8x8x32": ours(BD=8, BH=8, BW=32)}
    if len(shape) == 2:
        candidates = {"plain": Tile("stencil.five_point", "x y", gives="y")}
    return Case(
        f"{'x'.join(map(str, shape))} R{R}",
        lambda: Data(x=normal(*shape, dtype=F32), y=poisoned(*shape, dtype=F32)),
        lambda d: star(d.x),
        candidates,
        {},
        8 * math.prod(shape),
        slow_peers={"compile": lambda d: fused(d.x)},
        beside_copy=True,
        tolerance=1e-5,
    )


@family([(32768, 4096, 32000)], [(30, 520, 20)])
def embedding_backward(N: int, D: int, V: int) -> Case:
    def make() -> Data:
        ids = torch.multinomial(1 / torch.arange(1.0, V + 1), N, True)  # Zipf's law.
        return Data(dy=normal(N, D), ids=ids.to(I32), dw=torch.zeros(V, D))

    def add(dw: Tensor, ids: Tensor, dy: Tensor) -> Tensor:
        return dw.index_add_(0, ids, dy.float())

    fused = compiled(add)
    return Case(
        f"{N}x{D}",
        make,
        lambda d: add(d.dw, d.ids, d.dy),
        {"plain": Tile("embedding_backward.scatter_add", "dy ids dw", gives="dw")},
        {"torch": lambda d: add(d.dw, d.ids, d.dy)},
        2 * N * D,
        slow_peers={"compile": lambda d: fused(d.dw, d.ids, d.dy)},
        tolerance=1e-4,
    )


@family([(2**26,)], [(3000,)])
def adam(N: int) -> Case:
    lr, b1, b2, eps, decay = 0.01, 0.9, 0.95, 1e-8, 0.1
    c1, c2 = 1 - b1**10, 1 - b2**10

    def make() -> Data:
        p, g, m = (normal(N, dtype=F32) for _ in range(3))
        return Data(p=p, g=g, m=m, v=torch.rand(N), step=torch.tensor(10.0))

    def step(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> list[Tensor]:
        m.copy_(b1 * m + (1 - b1) * g)
        v.copy_(b2 * v + (1 - b2) * g * g)
        p.copy_(p * (1 - lr * decay) - lr / c1 * m / ((v / c2).sqrt() + eps))
        return [p, m, v]

    def library(d: Data) -> list[Tensor]:
        rates = {"lr": lr, "beta1": b1, "beta2": b2, "weight_decay": decay, "eps": eps}
        tensors = [d.p], [d.g], [d.m], [d.v]
        torch._fused_adamw_(*tensors, [], [d.step], **rates, amsgrad=False, maximize=False)
        return [d.p, d.m, d.v]

    def ours(**keywords: Any) -> Tile:
        scalars = lr, b1, b2, eps, decay, c1, c2
        return Tile("adam.adamw", "p g m v", *scalars, gives="p m v", **keywords)

    fused = compiled(step)
    return Case(
        str(N),
        make,
        lambda d: step(d.p, d.g, d.m, d.v),
        {"plain": ours(), "8 warps": ours(switches={"warps": 8})},
        {"fused": library},
        28 * N,
        slow_peers={"compile": lambda d: fused(d.p, d.g, d.m, d.v)},
        beside_copy=True,
        tolerance=1e-4,
    )
