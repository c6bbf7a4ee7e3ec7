"""python3 -m bench.python_launch: the host's time for a launch from Python, beside Triton's."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

from .measure import deviation, poison
from .recipes import triton_kernels
from .workload import ELEMENTS, EXAMPLES, ROOT

sys.path.insert(0, str(ROOT / "python"))
import tilec  # noqa: E402

CALLS, ROUNDS = 500, 21  # Too few calls to fill the stream's queue.


def microseconds(launch: Callable[[], object]) -> float:
    samples = []
    for _ in range(ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            launch()
        samples.append((time.perf_counter() - start) / CALLS * 1e6)
    return statistics.median(samples)


def main() -> None:
    a, b, c = torch.randn(3, 128, 128, device="cuda").bfloat16()
    softmax = tilec.load(EXAMPLES / "softmax.tile", N=128).softmax
    gemm = tilec.load(EXAMPLES / "gemm.tile", BM=64, BN=64, BK=64).gemm
    rows: dict[str, Callable[[], object]] = {
        "softmax, tilec.load": lambda: softmax(a, c),
        "gemm, tilec.load": lambda: gemm(a, b, c),
    }

    def add(name: str, row: Any, product: Any) -> None:
        sizes = {"BM": 64, "BN": 64, "BK": 64, "WHOLE_K": True}
        rows[f"softmax, {name}"] = lambda: row[128,](a, c, 128, BLOCK=128)
        rows[f"gemm, {name}"] = lambda: product[4,](a, b, c, 128, 128, 128, 128, 1, **sizes)

    kernels = triton_kernels.softmax, triton_kernels.gemm
    add("tilec.from_triton", *map(tilec.from_triton, kernels))
    add("Triton", *kernels)
    print(f"{torch.cuda.get_device_name()}\n| Call | us |\n|---|---|")
    expected = {"softmax": a.double().softmax(-1), "gemm": a.double() @ b.double()}
    for name, launch in sorted(rows.items()):
        poison(c)
        cost = microseconds(launch)
        if not deviation(c, expected[name.partition(",")[0]]) <= ELEMENTS["bf16"].tolerance:
            sys.exit(f"error: wrong result from {name}")
        print(f"| {name} | {cost:.1f} |", flush=True)


if __name__ == "__main__":
    main()
