"""Twelve more kinds of kernel, which are timed on request."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..case import Case, Data, Tile, family
from .attention import CUDNN, EFFICIENT, sdpa
from .common import BF16, F32, I32, compiled, normal, poisoned


def channels_first(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)


def channels_last(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


@family([(16, 128, 224)], [(2, 9, 70)])
def resize(B: int, S: int, U: int) -> Case:
    def stretch(x: Tensor) -> Tensor:
        return channels_last(F.interpolate(channels_first(x), (U, U), mode="bilinear"))

    fused = compiled(stretch)
    return Case(
        f"B{B} {S} to {U}",
        lambda: Data(x=normal(B, S, S, 64), y=poisoned(B, U, U, 64)),
        lambda d: stretch(d.x.float()),
        {"plain": Tile("resize.bilinear", "x y", gives="y")},
        {"torch": lambda d: stretch(d.x)},
        128 * B * (S * S + U * U),
        slow_peers={"compile": lambda d: fused(d.x)},
    )


@family([(16384,)], [(150,)])
def n_body(N: int) -> Case:
    def pull(position: Tensor, mass: Tensor) -> Tensor:
        gaps = [axis[None, :] - axis[:, None] for axis in position]
        weight = mass * torch.rsqrt(gaps[0] ** 2 + gaps[1] ** 2 + gaps[2] ** 2 + 0.01) ** 3
        return torch.stack([(gap * weight).sum(1) for gap in gaps])

    fused = compiled(pull)
    return Case(
        str(N),
        lambda: Data(at=normal(3, N, dtype=F32), mass=torch.rand(N), a=poisoned(3, N, dtype=F32)),
        lambda d: pull(d.at, d.mass),
        {"plain": Tile("n_body.forces", "at mass a", gives="a")},
        {},
        N * N,  # Memory does not bound it, so two sets of inputs are enough.
        slow_peers={"compile": lambda d: fused(d.at, d.mass)},
        tolerance=1e-3,
    )


@family([(4096, 4096, 4096)], [(130, 264, 136)])
def lora(M: int, N: int, K: int) -> Case:
    def make() -> Data:
        w, a = normal(N, K, scale=K**-0.5), normal(16, K, scale=K**-0.5)
        return Data(x=normal(M, K), w=w, a=a, b=normal(N, 16, scale=0.25), y=poisoned(M, N))

    def linear(x: Tensor, w: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return (x @ w.T).addmm_(x @ a.T, b.T)

    return Case(
        f"{M}x{N}x{K}",
        make,
        lambda d: linear(d.x.float(), d.w.float(), d.a.float(), d.b.float()),
        {"plain": Tile("lora.linear", "x w a b y", gives="y")},
        {"cublas": lambda d: linear(d.x, d.w, d.a, d.b)},
        2 * (M * K + N * K + M * N),
    )


@family([(8, 16, 2048)], [(1, 2, 256)])
def biased_attention(B: int, H: int, S: int) -> Case:
    def make() -> Data:
        q, k, v = (normal(B, H, S, 64) for _ in range(3))
        return Data(q=q, k=k, v=v, bias=normal(H, S, S), o=poisoned(B, H, S, 64))

    def reference(d: Data) -> Tensor:
        return (d.q.float() @ d.k.float().mT / 8 + d.bias).softmax(-1) @ d.v.float()

    return Case(
        f"B{B} H{H} S{S}",
        make,
        reference,
        {"plain": Tile("biased_attention.attention", "q k v bias o", gives="o")},
        {
            "cudnn": lambda d: sdpa(CUDNN, d.q, d.k, d.v, attn_mask=d.bias[None]),
            "efficient": lambda d: sdpa(EFFICIENT, d.q, d.k, d.v, attn_mask=d.bias[None]),
        },
        2 * H * S * (S + 256 * B),
    )


@family([(64, 56, 256)], [(2, 9, 72)])
def batch_norm(B: int, S: int, C: int) -> Case:
    def make() -> Data:
        weight, bias = normal(C, dtype=F32), normal(C, dtype=F32)
        return Data(x=normal(B * S * S, C), weight=weight, bias=bias, y=poisoned(B * S * S, C))

    def normalise(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        images = channels_first(x.view(B, S, S, C))
        return channels_last(F.batch_norm(images, None, None, weight, bias, training=True).relu_())

    fused = compiled(normalise)
    return Case(
        f"B{B} {S}x{S} C{C}",
        make,
        lambda d: normalise(d.x.float(), d.weight, d.bias),
        {"plain": Tile("batch_norm.batch_norm", "x weight bias y", gives="y")},
        {"torch": lambda d: normalise(d.x, d.weight, d.bias)},
        4 * B * S * S * C,
        slow_peers={"compile": lambda d: fused(d.x, d.weight, d.bias)},
    )


@family([(8192, 3000)], [(3, 300)])
def log_cumsum_exp(M: int, N: int) -> Case:
    fused = compiled(lambda x: x.logcumsumexp(1))
    return Case(
        f"{M}x{N}",
        lambda: Data(x=normal(M, N, dtype=F32), y=poisoned(M, N, dtype=F32)),
        lambda d: d.x.double().logcumsumexp(1),
        {"plain": Tile("log_cumsum_exp.rows", "x y", gives="y")},
        {"torch": lambda d: d.x.logcumsumexp(1)},
        8 * M * N,
        slow_peers={"compile": lambda d: fused(d.x)},
        tolerance=1e-4,
    )


@family([(2**20,)], [(200,)])
def sparse_vector(M: int) -> Case:
    def make() -> Data:
        # A band, as in a mesh: each entry is in its own stretch of 64 columns near the diagonal.
        offsets = 64 * torch.arange(-16, 16) + torch.randint(64, (M, 32))
        columns = ((torch.arange(M)[:, None] + offsets) % M).sort().values.to(I32)
        d = Data(values=normal(M, 32, dtype=F32), columns=columns, x=normal(M, dtype=F32))
        d.y, d.starts = poisoned(M, dtype=F32), 32 * torch.arange(M + 1, dtype=I32)
        return d

    def product(values: Tensor, columns: Tensor, x: Tensor) -> Tensor:
        return (values * x[columns]).sum(1)

    def library(d: Data) -> Tensor:
        parts = d.starts, d.columns.ravel(), d.values.ravel()
        return torch.sparse_csr_tensor(*parts, (M, M), check_invariants=False) @ d.x

    fused = compiled(product)
    return Case(
        f"{M}x32",
        make,
        lambda d: product(d.values.double(), d.columns, d.x),
        {"plain": Tile("sparse_vector.ell", "values columns x y", gives="y")},
        {"cusparse": library},
        264 * M,
        slow_peers={"compile": lambda d: fused(d.values, d.columns, d.x)},
        tolerance=1e-4,
    )


@family([(1024,)], [(70,)])
def min_plus(N: int) -> Case:
    def product(a: Tensor, b: Tensor) -> Tensor:
        return (a[:, :, None] + b[None]).amin(1)

    fused = compiled(product)
    return Case(
        f"{N}^3",
        lambda: Data(a=torch.rand(N, N), b=torch.rand(N, N), c=poisoned(N, N, dtype=F32)),
        lambda d: product(d.a, d.b),
        {"plain": Tile("min_plus.product", "a b c", gives="c")},
        {},
        12 * N * N,
        slow_peers={"compile": lambda d: fused(d.a, d.b)},
        tolerance=0,
    )


@family([(262144,)], [(20,)])
def hadamard(M: int) -> Case:
    def make() -> Data:
        matrix = torch.ones(1, 1)
        while len(matrix) < 256:
            matrix = torch.kron(torch.tensor([[1.0, 1], [1, -1]]), matrix)
        return Data(x=normal(M, 256), matrix=(matrix / 16).to(BF16), y=poisoned(M, 256))

    return Case(
        f"{M}x256",
        make,
        lambda d: d.x.float() @ d.matrix.float(),
        {"plain": Tile("hadamard.transform", "x y", gives="y")},
        {"cublas": lambda d: d.x @ d.matrix},
        1024 * M,
    )


@family([(64, 56, 128)], [(1, 11, 72)])
def depthwise(B: int, S: int, C: int) -> Case:
    def make() -> Data:
        w = normal(7, 7, C, scale=1 / 7)
        filters = w.permute(2, 0, 1)[:, None].contiguous(memory_format=torch.channels_last)
        return Data(x=normal(B, S, S, C), w=w, filters=filters, y=poisoned(B, S, S, C))

    def convolve(x: Tensor, filters: Tensor) -> Tensor:
        return channels_last(F.conv2d(channels_first(x), filters, padding=3, groups=C))

    return Case(
        f"B{B} {S}x{S} C{C}",
        make,
        lambda d: convolve(d.x.float(), d.filters.float()),
        {"plain": Tile("depthwise.convolve", "x w y", gives="y")},
        {"cudnn": lambda d: convolve(d.x, d.filters)},
        4 * B * S * S * C,
    )


@family([(2048, 2048)], [(130, 72)])
def lstm(M: int, N: int) -> Case:
    def make() -> Data:
        x, w = normal(M, 2 * N), normal(4, N, 2 * N, scale=(2 * N) ** -0.5)
        return Data(x=x, w=w, c=normal(M, N), new_h=poisoned(M, N), new_c=poisoned(M, N))

    def cell(x: Tensor, w: Tensor, c: Tensor) -> list[Tensor]:
        i, f, g, o = (x @ w.view(4 * N, -1).T).chunk(4, 1)
        state = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return [o.sigmoid() * state.tanh(), state]

    fused = compiled(cell)
    return Case(
        f"{M}x{N}",
        make,
        lambda d: cell(d.x.float(), d.w.float(), d.c.float()),
        {"plain": Tile("lstm.cell", "x w c new_h new_c", gives="new_h new_c")},
        {"torch": lambda d: cell(d.x, d.w, d.c)},
        10 * M * N + 16 * N * N,
        slow_peers={"compile": lambda d: fused(d.x, d.w, d.c)},
    )


@family([(2**24, 50000)], [(1500, 37)])
def binary_search(N: int, E: int) -> Case:
    def make() -> Data:
        edges = normal(E, dtype=F32).sort().values
        return Data(edges=edges, values=normal(N, dtype=F32), places=poisoned(N, dtype=I32))

    def search(edges: Tensor, values: Tensor) -> Tensor:
        return torch.bucketize(values, edges, out_int32=True)

    fused = compiled(search)
    return Case(
        f"{N} in {E}",
        make,
        lambda d: search(d.edges, d.values),
        {"plain": Tile("binary_search.search", "edges values places", gives="places")},
        {"torch": lambda d: search(d.edges, d.values)},
        8 * N,
        slow_peers={"compile": lambda d: fused(d.edges, d.values)},
        tolerance=0,
    )
