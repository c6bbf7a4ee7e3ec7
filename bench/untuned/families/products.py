"""Matrix products other than the plain one: grouped, quantised, deep, fused and convolutions."""

import functools
import itertools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..case import Case, Data, Tile, family
from .common import BF16, F32, I32, compiled, normal, poisoned, unchecked

PROCESSORS = 132  # An H100's, for the candidates that share work out by hand.


@family(
    [(S, gather, 64, 1536, 2048, 8) for S, gather in [(4096, False), (4096, True), (64, True)]],
    [(150, gather, 4, 256, 128, 2) for gather in (False, True)],
)
def moe_gemm(S: int, gather: bool, E: int, N: int, K: int, top: int) -> Case:
    M, BM = S * top, 128 if S > 64 else 64

    @functools.cache
    def routing() -> tuple[Tensor, list[tuple[int, int]]]:
        """Each row's token, and each expert's rows. Some experts are more popular than others."""
        generator = torch.Generator(torch.get_default_device()).manual_seed(1)
        shares = (0.5 * torch.randn(E, generator=generator)).exp().repeat(S, 1)
        chosen = torch.multinomial(shares, top, generator=generator)
        experts, order = chosen.flatten().sort(stable=True)
        ends = torch.bincount(experts, minlength=E).cumsum(0).tolist()
        return order // top, list(itertools.pairwise([0, *ends]))

    def make() -> Data:
        tokens, spans = routing()
        blocks = [
            (e, m, end) for e, (start, end) in enumerate(spans) for m in range(start, end, BM)
        ]
        d = Data(x=normal(S if gather else M, K), w=normal(E, N, K), y=poisoned(M, N))
        d.tokens, d.blocks = tokens.to(I32), torch.tensor(blocks, dtype=I32)
        d.ends = torch.tensor([end for _, end in spans], dtype=I32)
        return d

    def rows(d: Data) -> Tensor:
        return d.x.index_select(0, d.tokens) if gather else d.x

    def reference(d: Data) -> Tensor:
        x = rows(d).float()
        return torch.cat([x[a:b] @ d.w[e].float().T for e, (a, b) in enumerate(routing()[1])])

    def ours(kernel: str, index: str, **constants: Any) -> Tile:
        arguments = f"x tokens w {index} y"
        return Tile(f"moe_gemm.{kernel}", arguments, gives="y", GATHER=gather, BM=BM, **constants)

    candidates = {
        "searching": ours("moe", "ends"),
        "constant E": ours("moe", "ends", E=E),
        "listed": ours("moe_listed", "blocks"),
    }
    if not gather:
        candidates["listed, by a view"] = ours("moe_listed", "blocks", VIEW=True)
    return Case(
        f"{M}x{N}x{K}" + " gather" * gather,
        make,
        reference,
        candidates,
        {"grouped_mm": lambda d: torch._grouped_mm(rows(d), d.w.mT, d.ends)},
        2 * (E * N * K + M * N + (S if gather else M) * K),
        flops=2 * M * N * K,
        beside_copy=S <= 64,
    )


@family([(M, 14336, 4096) for M in (1, 16, 256)], [(M, 128, 1024) for M in (1, 16, 130)])
def w4a16(M: int, N: int, K: int) -> Case:
    def make() -> Data:
        d = Data(x=normal(M, K), y=poisoned(M, N))
        d.codes = torch.randint(256, (N, K // 2), dtype=torch.uint8)
        d.scales, d.offsets = (torch.rand(K // 128, N) + 0.5).to(BF16), normal(K // 128, N)
        if d.x.is_cuda:
            d.packed = torch._convert_weight_to_int4pack(d.codes << 4 | d.codes >> 4, 8)
            d.both, d.dense = torch.stack([d.scales, d.offsets], -1), normal(N, K)
        return d

    def reference(d: Data) -> Tensor:
        codes = torch.stack([d.codes & 15, d.codes >> 4], -1).view(N, -1, 128).float()
        weights = (codes - 8) * d.scales.T[..., None] + d.offsets.T[..., None]
        return d.x.float() @ weights.view(N, K).T

    def ours(kernel: str, **keywords: Any) -> Tile:
        return Tile(f"w4a16.{kernel}", "x codes scales offsets y", gives="y", **keywords)

    tile = {"BM": 16, "BN": 64} if M <= 16 else {"BM": 256, "BN": 128}
    candidates = {"gemv": ours("gemv")} if M == 1 else {}
    candidates["gemm"] = ours("gemm")
    candidates["swapped"] = ours("swapped", **tile)
    candidates["swapped, magic"] = ours("swapped", MAGIC=True, **tile)
    if M <= 16:
        candidates["the same, split"] = ours("swapped", switches={"split": 2}, MAGIC=True, **tile)
    return Case(
        f"{M}x{N}x{K}",
        make,
        reference,
        candidates,
        {
            "int4pack_mm": lambda d: torch._weight_int4pack_mm(d.x, d.packed, 128, d.both),
            "cublas, bf16": unchecked(lambda d: d.x @ d.dense.T),
        },
        N * K / 2 + N * K / 32 + 2 * M * (N + K),
        flops=2 * M * N * K,
        beside_copy=M <= 16,
    )


@family([(4096, 4096, 7168), (128, 7168, 16384)], [(260, 256, 512)])
def fp8_block_gemm(M: int, N: int, K: int) -> Case:
    def make() -> Data:
        a, b = (normal(rows, K, dtype=torch.float8_e4m3fn) for rows in (M, N))
        sa, sb = torch.rand(K // 128, M) + 0.5, torch.rand(N // 128, K // 128) + 0.5
        return Data(a=a, b=b, sa=sa, sb=sb, c=poisoned(M, N))

    def reference(d: Data) -> Tensor:
        a = d.a.float() * d.sa.T.repeat_interleave(128, 1)
        return a @ (d.b.float() * d.sb.repeat_interleave(128, 0).repeat_interleave(128, 1)).T

    def ours(file: str = "fp8_block_gemm", **constants: Any) -> Tile:
        return Tile(f"{file}.gemm", "a b sa sb c", gives="c", **constants)

    return Case(
        f"{M}x{N}x{K}",
        make,
        reference,
        {
            "plain": ours(),
            "BM=128": ours(BM=128),
            "BM=64": ours(BM=64),
            "?fma": ours("fp8_by_hand", BM=128),
            "?fma, early scales": ours("fp8_by_hand", BM=128, EARLY=True),
            "?the same, any BM": ours("fp8_by_hand", EARLY=True),
        },
        {"scaled_mm": lambda d: torch._scaled_mm(d.a, d.b.T, d.sa.T, d.sb.T, out_dtype=BF16)},
        M * K + N * K + 2 * M * N,
        flops=2 * M * N * K,
    )


@family(
    [(1024, 1024, 65536), (768, 3072, 32768), (256, 256, 131072), (4096, 64, 32768)],
    [(128, 64, 1000)],
)
def wgrad(M: int, N: int, K: int) -> Case:
    width = min(N, 256 if M > 256 else 128)
    tiles = M // 128 * (N // width)
    parts = min(PROCESSORS * (1 if 2 * tiles <= PROCESSORS else 6) // tiles, K // 300)
    return Case(
        f"{M}x{N}x{K}",
        lambda: Data(dy=normal(K, M), x=normal(K, N), dw=poisoned(M, N)),
        lambda d: d.dy.float().T @ d.x.float(),
        {
            "plain": Tile("wgrad.wgrad", "dy x dw", gives="dw"),
            "split=4": Tile("wgrad.wgrad", "dy x dw", gives="dw", switches={"split": 4}),
            "split by hand": Tile("wgrad.split", "dy x dw", gives="dw", PARTS=parts, TN=width),
        },
        {"cublas": lambda d: torch.mm(d.dy.T, d.x, out=d.dw)},
        2 * K * (M + N),
        flops=2 * M * N * K,
    )


TOKENS_AND_TILES = [(200, 200, 128), (272, 136, 256), (400, 200, 256)]


@family([(*t, 28672, 4096) for t in TOKENS_AND_TILES], [(*t, 256, 128) for t in TOKENS_AND_TILES])
def linear(M: int, BM: int, BN: int, N: int, K: int) -> Case:
    return Case(
        f"{M}x{N}x{K}",
        lambda: Data(x=normal(M, K), w=normal(N, K), y=poisoned(M, N)),
        lambda d: d.x.float() @ d.w.float().T,
        {
            "plain": Tile("linear.linear", "x w y", gives="y"),
            "swapped": Tile("linear.swapped", "x w y", gives="y", BM=BM, BN=BN, BK=64),
        },
        {"cublas": lambda d: torch.mm(d.x, d.w.T, out=d.y)},
        2 * (M * K + N * K + M * N),
        flops=2 * M * N * K,
    )


@family([(4096, "ieee"), (4096, "tf32")], [(136, "ieee"), (136, "tf32")])
def sgemm(N: int, precision: str) -> Case:
    def make() -> Data:
        a, b = normal(N, N, dtype=F32), normal(N, N, dtype=F32)
        return Data(a=a, b=b, c=poisoned(N, N, dtype=F32))

    def cublas(d: Data) -> Tensor:
        torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
        torch.mm(d.a, d.b, out=d.c)
        torch.backends.cuda.matmul.allow_tf32 = False
        return d.c

    ours = functools.partial(Tile, "sgemm.sgemm", "a b c", gives="c", PRECISION=precision)
    return Case(
        f"{N}^3 {precision}",
        make,
        lambda d: d.a.double() @ d.b.double(),
        {"plain": ours(), "128x256x32": ours(BM=128, BN=256, BK=32)},
        {"cublas": cublas},
        12 * N * N,
        flops=2 * N**3,
        tolerance=1e-4 if precision == "ieee" else 1e-2,
    )


@family([(64, 56, 128), (16, 64, 512)], [(1, 16, 128)])
def conv3x3(B: int, S: int, C: int) -> Case:
    def reference(d: Data) -> Tensor:
        x, taps = F.pad(d.x.float(), (0, 0, 1, 1, 1, 1)), itertools.product(range(3), range(3))
        return sum(x[:, r : r + S, s : s + S] @ d.w[:, r, s].float().T for r, s in taps)

    def cudnn(d: Data) -> Tensor:
        torch.backends.cudnn.benchmark = True
        x, w = d.x.permute(0, 3, 1, 2), d.w.permute(0, 3, 1, 2)
        return F.conv2d(x, w, padding=1).permute(0, 2, 3, 1)

    def ours(kernel: str, **constants: Any) -> Tile:
        return Tile(f"conv3x3.{kernel}", "x w y", gives="y", BN=min(C, 256), **constants)

    return Case(
        f"B{B} {S}x{S} C{C}",
        lambda: Data(x=normal(B, S, S, C), w=normal(C, 3, 3, C), y=poisoned(B, S, S, C)),
        reference,
        {
            "gathered": ours("gathered"),
            "patches": ours("patches"),
            "one loop": ours("one_loop"),
            "two rows": ours("two_rows", RUN=S),
        },
        {"cudnn": cudnn},
        4 * B * S * S * C,
        flops=18 * B * S * S * C * C,
        peers_tune=True,
    )


@family([(4096, 128256, 2048)], [(130, 600, 128)])
def linear_cross_entropy(M: int, V: int, K: int) -> Case:
    def make() -> Data:
        d = Data(x=normal(M, K), w=normal(V, K, scale=2 * K**-0.5), loss=poisoned(M, dtype=F32))
        d.targets = torch.randint(V, (M,), dtype=I32)
        return d

    def loss(x: Tensor, w: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy((x @ w.T).float(), targets.long(), reduction="none")

    fused = compiled(loss)
    return Case(
        f"{M}x{V}x{K}",
        make,
        lambda d: loss(d.x.float(), d.w.float(), d.targets),
        {"plain": Tile("linear_cross_entropy.cross_entropy", "x w targets loss", gives="loss")},
        {"?cublas, product alone": unchecked(lambda d: d.x @ d.w.T)},
        2 * K * (M + V),
        slow_peers={"compile": lambda d: fused(d.x, d.w, d.targets)},
        flops=2 * M * V * K,
        tolerance=2e-3,
    )
