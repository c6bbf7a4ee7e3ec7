"""The examples on random shapes."""

import math
import random

import torch
from torch import Tensor

from ..case import Case, Data, Family, Run, Tile
from .common import normal, poisoned, unchecked

# Of a row case, read and written. Under 90 MB, the launch and the last wave would count too much.
LEAST_BYTES, MOST_BYTES = 90e6, 540e6


def log_uniform(draws: random.Random, least: float, most: float) -> int:
    return round(math.exp(draws.uniform(math.log(least), math.log(most))))


def gemm_shape(draws: random.Random, multiple: int, most: int, work: range) -> tuple[int, ...]:
    while True:
        M = log_uniform(draws, 1, most)
        N, K = (multiple * log_uniform(draws, 1, most / multiple) for _ in range(2))
        if M * N * K in work:
            return M, N, K


def row_shape(draws: random.Random, longest: int, least: float, most: float) -> tuple[int, ...]:
    length = log_uniform(draws, 8, longest)
    return math.ceil(log_uniform(draws, least, most) / (4 * length)), length


def gemm(M: int, N: int, K: int) -> Case:
    return Case(
        f"{M}x{N}x{K}",
        lambda: Data(a=normal(M, K), b=normal(N, K), c=poisoned(M, N)),
        lambda d: d.a.float() @ d.b.float().T,
        {"plain": Tile("gemm_nt.gemm_nt", "a b c", gives="c")},
        {"cublas": lambda d: torch.mm(d.a, d.b.T, out=d.c)},
        2 * (M * K + N * K + M * N),
        flops=2 * M * N * K,
    )


def rows(M: int, N: int, kernel: Tile, reference: Run) -> Case:
    return Case(
        f"{M}x{N}",
        lambda: Data(x=normal(M, N), w=normal(N), y=poisoned(M, N)),
        reference,
        {"plain": kernel},
        {
            "copy": unchecked(lambda d: d.y.copy_(d.x)),
            "elementwise": unchecked(lambda d: torch.neg(d.x, out=d.y)),
        },
        4 * M * N,
        tolerance=2**-6,
    )


def softmax(M: int, N: int) -> Case:
    return rows(M, N, Tile("softmax.softmax", "x y", gives="y"), lambda d: d.x.float().softmax(1))


def rmsnorm(M: int, N: int) -> Case:
    def reference(d: Data) -> Tensor:
        x = d.x.float()
        return x * (x.square().mean(1, keepdim=True) + 1e-5).rsqrt() * d.w

    return rows(M, N, Tile("rmsnorm.rmsnorm", "x w y", gives="y"), reference)


def families(seed: int, count: int) -> dict[str, Family]:
    """Each has draws of its own, so that a shorter sweep is the start of a longer one."""
    found = {}
    for multiple in (64, 8):
        draws = random.Random(f"{seed} gemm {multiple}")
        work = range(200_000_001, 300_000_000_000)
        full = [gemm_shape(draws, multiple, 32768, work) for _ in range(count)]
        small = [gemm_shape(draws, multiple, 512, range(10**4, 10**6)) for _ in range(count)]
        found[f"random_gemm_{multiple}"] = Family(gemm, full, small)
    for case in (softmax, rmsnorm):
        draws = random.Random(f"{seed} {case.__name__}")
        full = [row_shape(draws, 10**6, LEAST_BYTES, MOST_BYTES) for _ in range(count)]
        small = [row_shape(draws, 10**4, 2000, 4000) for _ in range(count)]
        found[f"random_{case.__name__}"] = Family(case, full, small)
    return found
