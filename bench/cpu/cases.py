"""Each case: an example's source as it stands, its peer, and a check of the result."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from .kernels import Array, Call, Runtime

STANDARD = (
    *("gemm/1024x1024x1024", "gemm/2048x2048x2048", "gemm/64x64x64", "gemm/1x4096x4096"),
    *("gemm/16x4096x4096", "gemm/1000x1500x1200"),
    *(
        f"{kernel}/{size}"
        for kernel in ("softmax", "rmsnorm")
        for size in ("65536x128", "8192x1024", "2048x4096", "160x50257")
    ),
    *("attention/1x8x1024x128", "attention/2x8x512x64", "causal_attention/1x4x2048x128"),
    "cholesky/4096",
)


@dataclass
class Case:
    """The first candidate is tilec's, and the second its peer's."""

    candidates: dict[str, Call]
    work: float  # In units of 10^9.
    unit: str
    error: Callable[[], float]  # Of tilec's result, as a share of the largest element.
    tolerance: float = 1e-5
    resets: dict[str, Call] = field(default_factory=dict)  # Before each run, and not timed.


@cache
def openblas() -> ctypes.CDLL:
    """The copy that NumPy's wheel has, and calls."""
    folder = Path(np.__file__).parents[1] / "numpy.libs"
    return ctypes.CDLL(str(next(folder.glob("libscipy_openblas64_*"))))


def keep_freed_memory() -> None:
    """PyTorch allocates its results, and would pay for fresh pages in every call."""
    trim_threshold, most_mappings = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(most_mappings, 0)


def set_peers_threads(count: int) -> None:
    openblas().scipy_openblas_set_num_threads64_(count)
    torch.set_num_threads(count)


def random(*shape: int) -> Array:
    array = poisoned(*shape)
    return np.random.default_rng(shape).standard_normal(dtype=np.float32, out=array)


def poisoned(*shape: int) -> Array:
    """It starts on a cache line, as PyTorch's and tilecAlloc's arrays do."""
    count = int(np.prod(shape))
    room = np.full(count + 16, np.nan, np.float32)
    first = -room.ctypes.data % 64 // room.itemsize
    return room[first : first + count].reshape(shape)


def difference(got: Array, expected: Array) -> float:
    return float(np.abs(got - expected).max() / np.abs(expected).max())


def gemm(runtime: Runtime, m: int, n: int, k: int, transposed: bool = False) -> Case:
    a, c, expected = random(m, k), poisoned(m, n), poisoned(m, n)
    b = random(n, k) if transposed else random(k, n)
    name, flags = ("gemm_nt", ["-DT=f32", "-DOUT=f32"]) if transposed else ("gemm", ["-DT=f32"])
    peer = partial(np.matmul, a, b.T if transposed else b, expected)
    launch = runtime.launch(runtime.kernel(f"{name}.tile", name, *flags), a, b, c)
    candidates: dict[str, Call] = {"tilec": launch, "OpenBLAS": peer}
    return Case(candidates, 2e-9 * m * n * k, "GFLOP/s", lambda: difference(c, peer()))


def row_case(launch: Call, peer: Callable[[], torch.Tensor], x: Array, y: Array) -> Case:
    copy = partial(torch.from_numpy(poisoned(*x.shape)).copy_, torch.from_numpy(x))
    candidates: dict[str, Call] = {"tilec": launch, "PyTorch": peer, "copy": copy}
    return Case(candidates, 2e-9 * x.nbytes, "GB/s", lambda: difference(y, peer().numpy()))


def softmax(runtime: Runtime, m: int, n: int) -> Case:
    x, y, out = random(m, n), poisoned(m, n), torch.from_numpy(poisoned(m, n))
    launch = runtime.launch(runtime.kernel("softmax.tile", "softmax", "-DT=f32"), x, y)
    return row_case(launch, partial(torch.softmax, torch.from_numpy(x), 1, out=out), x, y)


def rmsnorm(runtime: Runtime, m: int, n: int) -> Case:
    x, w, y = random(m, n), random(n), poisoned(m, n)
    launch = runtime.launch(runtime.kernel("rmsnorm.tile", "rmsnorm", "-DT=f32"), x, w, y, None)
    peer = partial(torch.rms_norm, torch.from_numpy(x), (n,), torch.from_numpy(w), 1e-5)
    return row_case(launch, peer, x, y)


def attention(runtime: Runtime, b: int, h: int, s: int, d: int, causal: bool = False) -> Case:
    q, k, v = random(3, b, h, s, d)
    o = poisoned(b, h, s, d)
    flags = "-DT=f32", f"-DD={d}", f"-DCAUSAL={causal}"
    launch = runtime.launch(runtime.kernel("attention.tile", "attention", *flags), q, k, v, o)
    sdpa = torch.nn.functional.scaled_dot_product_attention
    peer = partial(sdpa, *map(torch.from_numpy, (q, k, v)), is_causal=causal)
    work = (2e-9 if causal else 4e-9) * b * h * s * s * d
    candidates: dict[str, Call] = {"tilec": launch, "PyTorch": peer}
    return Case(candidates, work, "GFLOP/s", lambda: difference(o, peer().numpy()))


def cholesky(runtime: Runtime, n: int, block: int = 256) -> Case:
    """Records the loops of examples/cholesky/cholesky.c."""
    half = np.random.default_rng(n).uniform(-1, 1, (n, n))
    start = half + half.T + 4 * n**0.5 * np.eye(n)
    ours, theirs, inverses = np.empty((n, n)), np.empty((n, n)), np.empty((n, 32))
    factor, solve, update = (
        runtime.kernel("cholesky/kernels.tile", name) for name in ("factor", "solve", "update")
    )

    def at(i: int, j: int) -> Array:
        return ours[i : i + block, j : j + block]

    def launches() -> None:
        for k in range(0, n, block):
            runtime.launch(factor, at(k, k), inverses[k : k + block])
            for i in range(k + block, n, block):
                runtime.launch(solve, at(k, k), inverses[k : k + block], at(i, k))
            for j in range(k + block, n, block):
                for i in range(j, n, block):
                    runtime.launch(update, at(i, k), at(j, k), at(i, j), i == j)

    def dpotrf() -> None:
        """The lower triangle of a row-major matrix is LAPACK's upper one."""
        size, status = ctypes.byref(ctypes.c_int64(n)), ctypes.byref(ctypes.c_int64())
        openblas().scipy_dpotrf_64_(b"U", size, ctypes.c_void_p(theirs.ctypes.data), size, status)

    return Case(
        {"tilec": runtime.record(launches), "OpenBLAS": dpotrf},
        1e-9 * n**3 / 3,
        "GFLOP/s",
        lambda: difference(ours, theirs),
        1e-12,
        {"tilec": partial(np.copyto, ours, start), "OpenBLAS": partial(np.copyto, theirs, start)},
    )


KINDS: dict[str, Callable[..., Case]] = {
    "gemm": gemm,
    "gemm_nt": partial(gemm, transposed=True),
    "softmax": softmax,
    "rmsnorm": rmsnorm,
    "attention": attention,
    "causal_attention": partial(attention, causal=True),
    "cholesky": cholesky,
}


def make_case(runtime: Runtime, name: str) -> Case:
    runtime.forget_launches()
    kind, _, sizes = name.partition("/")
    return KINDS[kind](runtime, *map(int, sizes.split("x")))
