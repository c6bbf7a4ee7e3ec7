"""Twelve kinds of kernel that were written last, to see how the compiler does on new ones."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..case import Case, Data, Tile, family
from .common import F32, I32, compiled, normal, poisoned


@family([(2**24,)], [(1500,)])
def black_scholes(N: int) -> Case:
    rate, volatility = 0.02, 0.3

    def make() -> Data:
        s, k, t = 5 + 25 * torch.rand(N), 1 + 99 * torch.rand(N), 0.25 + 10 * torch.rand(N)
        return Data(s=s, k=k, t=t, call=poisoned(N, dtype=F32), put=poisoned(N, dtype=F32))

    def prices(s: Tensor, k: Tensor, t: Tensor) -> list[Tensor]:
        spread = volatility * t.sqrt()
        d = ((s / k).log() + rate * t) / spread + 0.5 * spread
        discounted = k * (-rate * t).exp()
        call = s * torch.special.ndtr(d) - discounted * torch.special.ndtr(d - spread)
        return [call, call - s + discounted]

    fused = compiled(prices)
    ours = Tile("black_scholes.prices", "s k t call put", rate, volatility, gives="call put")
    return Case(
        str(N),
        make,
        lambda d: prices(d.s.double(), d.k.double(), d.t.double()),
        {"plain": ours},
        {},
        20 * N,
        slow_peers={"compile": lambda d: fused(d.s, d.k, d.t)},
        tolerance=1e-4,
    )


@family([(8192, 4096)], [(20, 150)])
def median(H: int, W: int) -> Case:
    def neighbours(x: Tensor) -> list[Tensor]:
        padded = F.pad(x, (1, 1, 1, 1))
        return [padded[i : i + H, j : j + W] for j in range(3) for i in range(3)]

    def in_order(a: Tensor, b: Tensor, c: Tensor) -> list[Tensor]:
        low, high = a.minimum(b), a.maximum(b)
        return [low.minimum(c), low.maximum(high.minimum(c)), high.maximum(c)]

    def network(x: Tensor) -> Tensor:
        around = neighbours(x)
        lows, middles, highs = zip(*(in_order(*around[i : i + 3]) for i in (0, 3, 6)), strict=True)
        return in_order(in_order(*lows)[2], in_order(*middles)[1], in_order(*highs)[0])[1]

    fused = compiled(network)
    return Case(
        f"{H}x{W}",
        lambda: Data(x=normal(H, W, dtype=F32), y=poisoned(H, W, dtype=F32)),
        lambda d: torch.stack(neighbours(d.x)).sort(0).values[4],
        {"plain": Tile("median.filter", "x y", gives="y")},
        {},
        8 * H * W,
        slow_peers={"compile": lambda d: fused(d.x)},
        tolerance=0,
    )


@family([(2**26,)], [(5000,)])
def clip_norm(N: int) -> Case:
    def clip(g: Tensor) -> Tensor:
        return g * (1 / torch.linalg.vector_norm(g, dtype=F32)).clamp(max=1)

    fused = compiled(clip)
    return Case(
        str(N),
        lambda: Data(g=normal(N), y=poisoned(N)),
        lambda d: clip(d.g.float()),
        {"plain": Tile("clip_norm.clip", "g y", 1.0, gives="y")},
        {"torch": lambda d: clip(d.g)},
        4 * N,
        slow_peers={"compile": lambda d: fused(d.g)},
    )


@family([(16, 2000, 256)], [(2, 3, 256)])
def max_sim(B: int, N: int, L: int) -> Case:
    def scores(queries: Tensor, documents: Tensor) -> Tensor:
        matches = queries.view(-1, 128) @ documents.view(-1, 128).T
        return matches.view(B, 32, N, L).amax(3).sum(1, dtype=F32)

    fused = compiled(scores)
    return Case(
        f"B{B} {N}x{L}",
        lambda: Data(q=normal(B, 32, 128), d=normal(N, L, 128), y=poisoned(B, N, dtype=F32)),
        lambda d: scores(d.q.float(), d.d.float()),
        {"plain": Tile("max_sim.scores", "q d y", gives="y")},
        {"torch": lambda d: scores(d.q, d.d)},
        256 * N * L,
        slow_peers={"compile": lambda d: fused(d.q, d.d)},
    )


@family([(64, 16, 4096)], [(3, 2, 136)])
def block_sparse(R: int, P: int, N: int) -> Case:
    def make() -> Data:
        columns = torch.rand(R, R).argsort()[:, :P].sort().values
        d = Data(blocks=normal(R, P, 128, 128), columns=columns.to(I32), x=normal(128 * R, N))
        dense = d.blocks.new_zeros(R, R, 128, 128)
        dense[torch.arange(R)[:, None], columns] = d.blocks
        d.dense, d.y = dense.transpose(1, 2).reshape(128 * R, -1), poisoned(128 * R, N)
        parts = P * torch.arange(R + 1, dtype=I32), d.columns.ravel(), d.blocks.flatten(0, 1)
        d.sparse = torch.sparse_bsr_tensor(*parts, d.dense.shape, check_invariants=False)
        return d

    return Case(
        f"{P} of {R} blocks, N{N}",
        make,
        lambda d: d.dense.float() @ d.x.float(),
        {"plain": Tile("block_sparse.product", "blocks columns x y", gives="y")},
        {"cublas, dense": lambda d: d.dense @ d.x},
        512 * R * (64 * P + N),
        slow_peers={"torch, bsr": lambda d: d.sparse @ d.x},
    )


@family([(256, 224 * 224)], [(2, 1100)])
def image_input(B: int, P: int) -> Case:
    def make() -> Data:
        pixels, y = torch.randint(256, (B, P, 3), dtype=torch.uint8), poisoned(B, 3, P)
        return Data(pixels=pixels, mean=100 + 30 * torch.rand(3), scale=torch.rand(3) / 50, y=y)

    def planes(pixels: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
        return ((pixels - mean) * scale).bfloat16().mT.contiguous()

    fused = compiled(planes)
    return Case(
        f"B{B} P{P}",
        make,
        lambda d: planes(d.pixels, d.mean, d.scale),
        {"plain": Tile("image_input.planes", "pixels mean scale y", gives="y")},
        {},
        9 * B * P,
        slow_peers={"compile": lambda d: fused(d.pixels, d.mean, d.scale)},
    )


@family([(4096, 8192)], [(40, 150)])
def box_overlap(M: int, N: int) -> Case:
    def boxes(count: int) -> Tensor:
        corner = torch.rand(count, 2)
        return torch.cat([corner, corner + 0.1 + torch.rand(count, 2)], 1)

    def iou(a: Tensor, b: Tensor) -> Tensor:
        p, q = a.T[:, :, None], b.T[:, None]
        width, height = (p[i + 2].minimum(q[i + 2]) - p[i].maximum(q[i]) for i in range(2))
        common = width.clamp(min=0) * height.clamp(min=0)
        return common / (sum((box[2] - box[0]) * (box[3] - box[1]) for box in (p, q)) - common)

    fused = compiled(iou)
    return Case(
        f"{M}x{N}",
        lambda: Data(a=boxes(M), b=boxes(N), y=poisoned(M, N, dtype=F32)),
        lambda d: iou(d.a.double(), d.b.double()),
        {"plain": Tile("box_overlap.iou", "a b y", gives="y")},
        {},
        4 * M * N,
        slow_peers={"compile": lambda d: fused(d.a, d.b)},
        tolerance=1e-4,
    )


@family([(2048, 4096, 2048)], [(130, 136, 72)])
def complex_gemm(M: int, N: int, K: int) -> Case:
    def product(a: Tensor, b: Tensor) -> Tensor:
        c = (a.view(2 * M, K) @ b[0]).view(2, M, N)
        c[0].addmm_(a[1], b[1], alpha=-1)
        c[1].addmm_(a[0], b[1])
        return c

    return Case(
        f"{M}x{N}x{K}",
        lambda: Data(a=normal(2, M, K), b=normal(2, K, N), c=poisoned(2, M, N)),
        lambda d: product(d.a.float(), d.b.float()),
        {"plain": Tile("complex_gemm.product", "a b c", gives="c")},
        {"cublas": lambda d: product(d.a, d.b)},
        4 * (M * K + K * N + M * N),
    )


@family([(2**19, 4)], [(150, 2)])
def narrow_mlp(M: int, L: int) -> Case:
    def forward(x: Tensor, weights: Tensor) -> Tensor:
        zero = x.new_zeros(128)
        for layer in weights:
            x = torch._addmm_activation(zero, x, layer)
        return x

    return Case(
        f"{M}x128, {L} layers",
        lambda: Data(x=normal(M, 128), w=normal(L, 128, 128, scale=1 / 8), y=poisoned(M, 128)),
        lambda d: forward(d.x.float(), d.w.float()),
        {"plain": Tile("narrow_mlp.forward", "x w y", gives="y")},
        {"cublas": lambda d: forward(d.x, d.w)},
        512 * M,
        tolerance=0.1,
    )


@family([(64, 2**18, 33)], [(2, 1100, 5)])
def fir(B: int, N: int, K: int) -> Case:
    def make() -> Data:
        x, taps = normal(B, N + K - 1, dtype=F32), normal(K, dtype=F32)
        return Data(x=x, taps=taps, y=poisoned(B, N, dtype=F32))

    def shifted_sum(x: Tensor, taps: Tensor) -> Tensor:
        return sum(x[:, k : k + N] * taps[k] for k in range(K))

    fused = compiled(shifted_sum)
    return Case(
        f"{B}x{N}, {K} taps",
        make,
        lambda d: shifted_sum(d.x.double(), d.taps),
        {"plain": Tile("fir.filter", "x taps y", gives="y")},
        {"cudnn": lambda d: F.conv1d(d.x[:, None], d.taps[None, None])},
        8 * B * N,
        slow_peers={"compile": lambda d: fused(d.x, d.taps)},
        tolerance=1e-2,
    )


@family([(2**26,)], [(2100,)])
def prune(N: int) -> Case:
    def by_ranking(w: Tensor) -> Tensor:
        fours, place = w.view(-1, 4), torch.arange(4, device=w.device)
        own, other = fours.abs()[:, :, None], fours.abs()[:, None]
        rank = ((other > own) | ((other == own) & (place < place[:, None]))).sum(2)
        return fours.where(rank < 2, 0)

    def by_sorting(w: Tensor) -> Tensor:
        order = w.view(-1, 4).abs().argsort(descending=True, stable=True)
        return w.view(-1, 4).scatter(1, order[:, 2:], 0).view(N)

    fused = compiled(by_ranking)
    return Case(
        str(N),
        lambda: Data(w=normal(N), y=poisoned(N)),
        lambda d: by_sorting(d.w),
        {"plain": Tile("prune.two_of_four", "w y", gives="y")},
        {},
        4 * N,
        slow_peers={"compile": lambda d: fused(d.w)},
        tolerance=0,
    )


@family([(16, 2**20)], [(2, 300)])
def quantised_search(Q: int, N: int) -> Case:
    def make() -> Data:
        codes = torch.randint(256, (N, 16), dtype=torch.uint8)
        return Data(tables=torch.rand(Q, 16, 256), codes=codes, y=poisoned(Q, N, dtype=F32))

    def distances(tables: Tensor, codes: Tensor) -> Tensor:
        return tables[:, torch.arange(16), codes.long()].sum(2)

    fused = compiled(distances)
    return Case(
        f"{Q}x{N}",
        make,
        lambda d: distances(d.tables.double(), d.codes),
        {"plain": Tile("quantised_search.distances", "tables codes y", gives="y")},
        {},
        (16 + 4 * Q) * N,
        slow_peers={"compile": lambda d: fused(d.tables, d.codes)},
        tolerance=1e-4,
    )
