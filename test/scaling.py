"""Measures how compile time and memory grow with a kernel. See docs/internals/testing.md."""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

TILEC = Path(os.environ.get("TILEC_BUILD", Path(__file__).parents[1] / "build")) / "bin" / "tilec"

VECTORS = (
    "@kernel(grid=(G,))\ndef k{}(G: i32, x: f32[N], y: f32[N]):\n    i = program_id(0) * 512\n"
)
MATRICES = """@kernel(grid=(G, G))
def k(G: i32, a: f16[M, K], b: f16[K, N], c: f32[M, N]):
    m, n = program_id(0) * 64, program_id(1) * 64
    t = c[m : m + 64, n : n + 64]
"""


def unrolled(start: str, count: int, *body: str, end: str = "pass") -> str:
    lines = "".join(f"        {line}\n" for line in body)
    return f"{start}    for j in static_range({count}):\n{lines}    {end}\n"


def on_vector(count: int, *body: str) -> str:
    start = VECTORS.format("") + "    t = x[i : i + 512]\n"
    return unrolled(start, count, *body, end="y[i : i + 512] = t")


def on_matrix(count: int, *body: str) -> str:
    return unrolled(MATRICES, count, *body, end="c[m : m + 64, n : n + 64] = t")


def nest(depth: int) -> str:
    loops = "".join(
        f"{'    ' * d}for j{d} in range(G):\n{'    ' * d}    t += y[i + j{d} : i + j{d} + 512]\n"
        for d in range(1, depth + 1)
    )
    store = f"{'    ' * depth}    y[i : i + 512] = t\n"
    return VECTORS.format("") + "    t = x[i : i + 512]\n" + loops + store


def kernels(count: int) -> str:
    return "".join(
        VECTORS.format(i) + "    y[i : i + 512] = x[i : i + 512]\n" for i in range(count)
    )


DOUBLE = """@kernel(grid=(cdiv(N, 512),))
def double(x: f32[N], y: f32[N]):
    i = program_id(0) * 512
    y[i : i + 512] = 2 * x[i : i + 512]
"""
LAYER = """@kernel(grid=(cdiv(M, 64), cdiv(N, BN)))
def linear(x: f16[M, K], w: f16[N, K], y: f16[M, N], BN: const = tune(128, 64, 32)):
    m, n, acc = program_id(0) * 64, program_id(1) * BN, zeros((64, BN))
    for k in range(0, K, 64):
        acc += x[m : m + 64, k : k + 64] @ w[n : n + BN, k : k + 64].T
    y[m : m + 64, n : n + BN] = acc
@kernel(grid=(M, cdiv(N, 512)))
def add(x: f16[M, N], y: f16[M, N]):
    i, j = program_id(0), program_id(1) * 512
    y[i, j : j + 512] += x[i, j : j + 512]
"""


def slices(count: int, call: str) -> str:
    return unrolled(DOUBLE + "@graph\ndef g(x: f32[M, N], y: f32[M, N]):\n", count, call)


def layers(count: int) -> str:
    start = LAYER + "@graph\ndef g(x: f16[M, K], w: f16[L, K, K]):\n"
    return unrolled(start, count, "t = empty_like(x)", "linear(x, w[j], t)", "add(t, x)")


# Each takes a multiple of the usual length.
KERNELS: dict[str, Callable[[int], str]] = {
    "statements": lambda n: on_vector(10 * n, "t = t * t + j"),
    "loads": lambda n: on_vector(5 * n, "t += x[i + 16 * j : i + 16 * j + 512]"),
    "stores": lambda n: on_vector(5 * n, "y[i : i + 512] += t", "t += x[i : i + 512]"),
    "scalars": lambda n: on_vector(10 * n, "y[i + j] = x[i + j] + 1"),
    "branches": lambda n: on_vector(3 * n, "if G > j:", "    t += y[i + j : i + j + 512]"),
    "reductions": lambda n: on_vector(3 * n, "t -= sum(t)"),
    "transposes": lambda n: on_matrix(n, "t += t.T"),
    "dots": lambda n: on_matrix(
        2 * n, "t += a[m : m + 64, 32 * j : 32 * j + 32] @ b[j : j + 32, n : n + 64]"
    ),
    "loops": lambda n: on_matrix(
        n,
        "for k in range(32 * j, K, 32):",
        "    t += a[m : m + 64, k : k + 32] @ b[k : k + 32, n : n + 64]",
    ),
    "nesting": lambda n: nest(min(n, 95)),
    "kernels": kernels,
    "too-many-kernels": lambda n: kernels(4096 + n),
    "slices": lambda n: slices(30 * n, "double(x[j], y[j])"),
    "chained-slices": lambda n: slices(30 * n, "double(y[j], y[j + 1])"),
    "layers": layers,
}


def measure(source: str, ending: str) -> str:
    """Processor time, and the memory of the largest process, be it tilec or ptxas."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        path = Path(folder) / "k.tile"
        path.write_text(source)
        command: list[Path | str] = [TILEC, "compile", path, "-o", path.with_suffix(ending)]
        process = subprocess.Popen(command, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    figures = f"{usage.ru_utime + usage.ru_stime:.2f} s, {usage.ru_maxrss // 1024} MB"
    return figures + " (refused)" * (process.returncode != 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help=f"of {', '.join(KERNELS)}; by default all")
    parser.add_argument("--lengths", type=int, nargs="+", default=[1, 10, 100])
    parser.add_argument("--ending", default=".cubin", help=".ptx leaves ptxas out")
    options = parser.parse_args()
    for kind in options.kinds or KERNELS:
        cells = [measure(KERNELS[kind](length), options.ending) for length in options.lengths]
        print(f"| {kind} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
