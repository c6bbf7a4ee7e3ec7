"""python3 -m bench.targets: other GPUs' code on this one, beside peers that use mma.sync too."""

import argparse
import functools
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from .measure import REST_SECONDS, deviation, poison, start
from .recipes import ROTATION_BYTES
from .workload import EXAMPLES, ROOT

sys.path.insert(0, str(ROOT / "python"))
import tilec  # noqa: E402

Run = Callable[..., object]
SHARED_BYTES = {"sm_80": 166912, "sm_86": 101376, "sm_89": 101376, "sm_120": 101376}
ROUNDS, TOLERANCE = 5, 0.1

# Triton's BM, BN, BK, warps and stages.
LARGE = [(128, 256, 64, 8, 3), (256, 128, 64, 8, 3), (128, 128, 64, 4, 3), (128, 128, 64, 4, 4)]
MEDIUM = [(64, 64, 128, 4, 4), (64, 128, 128, 4, 3), (128, 64, 64, 4, 5), (128, 64, 128, 4, 4)]
SKINNY = [(16, 32, 256, 4, 4), (16, 32, 256, 2, 5), (16, 16, 256, 2, 4)]
GEMMS = {
    (4096, 4096, 4096): LARGE,
    (1024, 512, 1024): MEDIUM,
    (128, 8192, 8192): MEDIUM,
    (16, 4096, 4096): SKINNY,
    (1, 4096, 14336): SKINNY,
    (16, 1024, 4096): SKINNY,
    (32, 14336, 4096): [(32, 32, 256, 4, 4), (32, 64, 128, 4, 4), (32, 128, 64, 4, 4)],
}


@dataclass(frozen=True)
class Peer:
    run: Run
    shared_bytes: int = 0  # It competes only with the targets that have room for it.


@dataclass(frozen=True)
class Case:
    name: str
    source: str
    shapes: list[tuple[int, ...]]  # The last is the result's.
    reference: Callable[..., Tensor]
    peers: list[Peer]


def random(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def triton_gemm(sizes: tuple[int, int, int], tile: tuple[int, ...]) -> Peer:
    from .recipes.triton_kernels import gemm

    (m, n, k), (bm, bn, bk, warps, stages) = sizes, tile
    grid, rest = (-(-m // bm) * -(-n // bn),), (m, n, k, 1, k, bm, bn, bk, True)
    options = {"num_warps": warps, "num_stages": stages}
    compiled = gemm.warmup(*[torch.bfloat16] * 3, *rest, grid=grid, **options)
    return Peer(lambda *views: gemm[grid](*views, *rest, **options), compiled.metadata.shared)


def flash_attention(q: Tensor, k: Tensor, v: Tensor, _: Tensor) -> Tensor:
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v)


def cases() -> Iterator[Case]:
    for (m, n, k), tiles in GEMMS.items():
        yield Case(
            f"GEMM {m}x{n}x{k}, to Triton",
            "gemm_nt",
            [(m, k), (n, k), (m, n)],
            lambda a, b, _: a @ b.T,
            [triton_gemm((m, n, k), tile) for tile in tiles],
        )
    name, shape = "Attention 4096 x 128, to FlashAttention-2", (4, 16, 4096, 128)
    yield Case(name, "attention", [shape] * 4, flash_attention, [Peer(flash_attention)])
    copies = [Peer(lambda x, y: y.copy_(x)), Peer(lambda x, y: torch.neg(x, out=y))]
    for size in [(4096, 32768), (2048, 50257), (1024, 131072)]:
        name = f"Softmax of {size[1]}, to a copy"
        yield Case(name, "softmax", [size] * 2, lambda x, _: x.softmax(1), copies)


@functools.cache
def load(source: str, target: str) -> Any:
    """The kernel, compiled. The driver compiles its PTX at the first launch."""
    module = tilec.load(EXAMPLES / f"{source}.tile", target=target)
    module.compile(target=target)
    return module[source.rpartition("/")[2]]


def capture(run: Run, sets: list[list[Tensor]]) -> Any:
    run(*sets[0])
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    for views in sets:
        run(*views)
    graph.capture_end()
    return graph


def median_times(runs: list[Run], sets: list[list[Tensor]]) -> list[float]:
    """The runs take turns, with a rest before each."""
    graphs = [capture(run, sets) for run in runs]
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(ROUNDS):
        for graph, own in zip(graphs, times, strict=True):
            time.sleep(REST_SECONDS)
            first, last = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            graph.replay()  # So that the next is queued before the GPU comes to it.
            first.record()
            graph.replay()
            last.record()
            last.synchronize()
            own.append(first.elapsed_time(last))
    return [statistics.median(own) for own in times]


def compare(case: Case, targets: list[str]) -> list[float]:
    first = [random(*shape) for shape in case.shapes]
    count = max(2, int(ROTATION_BYTES / sum(view.nbytes for view in first)))
    sets = [first, *([view.clone() for view in first] for _ in range(count - 1))]
    ours, expected = [load(case.source, target) for target in targets], case.reference(*first)
    for kernel in ours:
        poison(first[-1])
        kernel(*first)
        if not deviation(first[-1], expected) <= TOLERANCE:
            raise SystemExit(f"{case.name}: wrong result")
    times = median_times([*ours, *(peer.run for peer in case.peers)], sets)
    theirs = list(zip(case.peers, times[len(ours) :], strict=True))
    return [
        min(t for peer, t in theirs if peer.shared_bytes <= SHARED_BYTES[target]) / own
        for target, own in zip(targets, times, strict=False)
    ]


def compare_decoders(tokens: int, position: int, targets: list[str]) -> list[float]:
    """A layer at Llama-3-8B's sizes, to the first target's."""
    weights = [(4096,), (6144, 4096), (4096, 4096), (4096,), (28672, 4096), (4096, 14336)]
    views = [random(tokens, 4096), *(random(*shape) / 64 for shape in weights)]
    views += [torch.rand(2112, 2, 64, device="cuda"), random(8, 2112, 128), random(8, 2112, 128)]
    layers = [functools.partial(load("decoder/layer", x), position=position) for x in targets]
    times = median_times(list(layers), [[*views, random(tokens, 4096)]] * 2)
    return [times[0] / own for own in times]


def prepare(targets: list[str], jobs: int) -> list[Case]:
    os.environ["DISABLE_MMA_V3"] = "1"  # Holds Triton to mma.sync.
    print(start()["gpu"])
    sources = ["decoder/layer", "softmax", "gemm_nt", "attention"]
    with ThreadPoolExecutor(jobs) as pool:
        builds = [pool.submit(load, source, target) for source in sources for target in targets]
        found = list(cases())
    for build in builds:
        build.result()
    return found


def report(found: list[Case], targets: list[str]) -> None:
    def show(name: str, ratios: list[float]) -> None:
        print(f"| {name} | {' | '.join(f'{ratio:.2f}' for ratio in ratios)} |", flush=True)

    print(f"| Speed | {' | '.join(targets)} |\n|{'---|' * (1 + len(targets))}")
    for case in found:
        show(case.name, compare(case, targets))
    show(f"Decoding at 2048, to {targets[0]}", compare_decoders(1, 2048, targets))
    show(f"Prefill of 2048, to {targets[0]}", compare_decoders(2048, 0, targets))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", action="append", choices=SHARED_BYTES)
    targets = parser.parse_args().target or ["sm_80", "sm_89", "sm_120"]
    report(prepare(targets, len(os.sched_getaffinity(0))), targets)


if __name__ == "__main__":
    main()
