"""Triton kernels of kinds that are hard to compile well, under both compilers.

Each is cut down from public kernels. A case whose name ends in "control" lacks the hard part.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from ..case import Case, Data, Jit, Run, family
from . import triton_kernels as kernels
from .common import BF16, F32, I32, normal, poisoned


def versus(size: str, make: Callable[[], Data], reference: Run, launch: Jit, bytes: int) -> Case:
    return Case(size, make, reference, {"tilec": launch}, {"triton": launch.under_triton}, bytes)


@family([(4096, 4096, True), (4096, 4096, False)], [(128, 192, True)])
def carried_address(N: int, K: int, is_listed: bool) -> Case:
    """A product whose next block is found from a list, as in block-sparse attention."""

    def make() -> Data:
        steps = torch.ones(K // 64, dtype=I32)
        d = Data(a=normal(N, K), b=normal(N, K), c=poisoned(N, 4096), steps=steps)
        d.written = d.c[:, :N]
        return d

    arguments = kernels.listed_product, (N // 128, N // 128), "a b c steps", K, is_listed
    launch = Jit(*arguments, gives="written", num_warps=8, num_stages=3)
    size = "listed" if is_listed else "control"
    return versus(size, make, lambda d: d.a.float() @ d.b.float().T, launch, 6 * N * K)


@family([(4096, True), (4096, False)], [(128, True)])
def descriptor_3d(N: int, is_batched: bool) -> Case:
    """A product whose operand is a [1, M, K] block of a descriptor, reshaped."""

    def make() -> Data:
        d, of = Data(a=normal(N, N), b=normal(N, N), c=poisoned(N, N)), TensorDescriptor.from_tensor
        d.left = of(d.a[None], [1, 128, 64]) if is_batched else of(d.a, [128, 64])
        d.right, d.out = of(d.b, [64, 128]), of(d.c, [128, 128])
        return d

    arguments = kernels.descriptor_product, (N // 128, N // 128), "left right out", N, is_batched
    launch = Jit(*arguments, gives="c", num_warps=8, num_stages=3)
    size = "reshaped" if is_batched else "control"
    return versus(size, make, lambda d: d.a.float() @ d.b.float(), launch, 6 * N * N)


@family([(64, 2048, 8), (64, 2048, 4)], [(1, 128, 8)])
def gated_states(H: int, T: int, warps: int) -> Case:
    """A running state in small tiles, which needs several blocks on each multiprocessor."""

    def make() -> Data:
        out = poisoned(H, T // 64, 128, 128, dtype=F32)
        return Data(k=normal(H, T, 128), v=normal(H, T, 128), gate=-torch.rand(H, T), out=out)

    def reference(d: Data) -> Tensor:
        k, v = (d.k * d.gate.exp()[..., None]).to(BF16).float(), d.v.float()
        states = [torch.zeros(H, 128, 128)]
        for t in range(0, T - 64, 64):
            states.append(states[-1] * 0.9 + k[:, t : t + 64].mT @ v[:, t : t + 64])
        return torch.stack(states, 1)

    arguments = kernels.gated_states, (2, 4, H), "k v gate out", T
    launch = Jit(*arguments, gives="out", num_warps=warps, num_stages=3)
    return versus("8 warps" if warps == 8 else "control", make, reference, launch, 1536 * H * T)


@family([(128, 2**18, True), (128, 2**18, False)], [(2, 4096, True)])
def gather_loop(P: int, N: int, is_checked: bool) -> Case:
    """A gather in a loop, with and without its assertion."""

    def make() -> Data:
        index = torch.randint(1024, (N,), dtype=I32)
        return Data(index=index, table=normal(P, 1024, dtype=F32), out=poisoned(P, dtype=F32))

    arguments = kernels.gather_sum, (P,), "index table out", N, 1024, 2048
    launch = Jit(*arguments, gives="out", num_warps=16, debug=is_checked, sanitize_overflow=False)
    size = "checked" if is_checked else "unchecked"
    return versus(size, make, lambda d: d.table[:, d.index].sum(1), launch, 4 * N + 4096 * P)


@family([(64, 16, True), (64, 16, False)], [(1, 1, True)])
def i64_strides(B: int, H: int, is_wide: bool) -> Case:
    """A product whose strides are annotated tl.int64."""

    def make() -> Data:
        starts, out = torch.arange(B, dtype=I32) * 512, poisoned(B, H, 128, 128, dtype=F32)
        return Data(x=normal(B, 512, H, 128), starts=starts, out=out)

    def reference(d: Data) -> Tensor:
        x = d.x.transpose(1, 2).float()
        return x.mT @ x

    kernel = kernels.gram_i64 if is_wide else kernels.gram_i32
    launch = Jit(kernel, (B, H), "x starts out", H * 128, 128, gives="out", num_warps=8)
    return versus("product" if is_wide else "control", make, reference, launch, B * H * 3 * 2**16)


@family([(32768,)], [(3,)])
def i64_copy(M: int) -> Case:
    """A copy whose stride is annotated tl.int64."""
    return versus(
        "rows",
        lambda: Data(x=normal(M, 2048), y=poisoned(M, 2048)),
        lambda d: d.x,
        Jit(kernels.copy_i64, (M,), "x y", 2048, gives="y"),
        8192 * M,
    )


def philox(seed: int, counters: Tensor) -> Tensor:
    """What tl.rand gives: the first word of Philox-4x32-10, as a fraction."""
    word = 0xFFFFFFFF
    a, b, c, d, key, high_key = counters, 0, counters * 0, 0, seed, 0
    for _ in range(10):
        p, q = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (q >> 32 & word) ^ b ^ key, q & word, (p >> 32 & word) ^ d ^ high_key, p & word
        key, high_key = (key + 0x9E3779B9) & word, (high_key + 0xBB67AE85) & word
    return torch.minimum(a, word - a).float() * 4.6566127342e-10


@family([(8192, 1), (8192, 4)], [(4, 1)])
def dropout(M: int, warps: int) -> Case:
    """Dropout, a row sum and dropout again. In one warp, the random numbers crowd the registers."""

    def make() -> Data:
        d = Data(x=normal(M, 512, dtype=F32), y=poisoned(M, 512, dtype=F32))
        d.seeds, d.first, d.second = torch.tensor([1, 2]), d.x > 0, d.x > 0
        return d

    def reference(d: Data) -> list[Tensor]:
        first, second = (philox(s, torch.arange(M * 512).view(M, 512)) > 0.1 for s in (1, 2))
        v = d.x * first
        return [first, second, v * (v.square().sum(1, keepdim=True) + 1e-6).rsqrt() * second]

    arguments = kernels.drop_norm_drop, (M // 2,), "x seeds first second y", 2
    launch = Jit(*arguments, gives="first second y", num_warps=warps)
    return versus("one warp" if warps == 1 else "control", make, reference, launch, 5120 * M)


@family([(4096, 32), (4096, 64)], [(64, 32)])
def small_tiles(N: int, block: int) -> Case:
    """A plain product in tiles too small for wgmma."""

    def make() -> Data:
        a, b = (normal(N, N, dtype=torch.float16) for _ in range(2))
        return Data(a=a, b=b, c=poisoned(N, N, dtype=torch.float16))

    launch = Jit(kernels.square_product, (N // block, N // block), "a b c", N, block, gives="c")
    size = "32x32" if block == 32 else "control"
    return versus(size, make, lambda d: d.a.float() @ d.b.float(), launch, 6 * N * N)


@family([(128, 4096)], [(2, 37)])
def thin_loop(P: int, steps: int) -> Case:
    """A long loop over small tiles in few programs, where only loads in flight hide the latency."""
    return versus(
        f"{P}x{steps}x64",
        lambda: Data(x=normal(P, steps, 64, dtype=F32), out=poisoned(P, 64, dtype=F32)),
        lambda d: d.x.sum(1),
        Jit(kernels.column_sums, (P,), "x out", steps, gives="out", num_warps=4),
        256 * P * steps,
    )
