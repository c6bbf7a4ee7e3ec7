"""Times the likelier builds on each shape, from cold caches, and checks their results."""

import collections
import functools
import math
import random
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor

import tilec

from .builds import GEMMS, Build, Shape, Variant
from .fit import CUBLAS, DEFAULT
from .formulas import call_values, priced_builds

# A poor model must not hide the builds that would correct it, so its costs are blurred, and no
# variant has many of a shape's builds.
BUILDS, BUILDS_OF_VARIANT, BLUR = 36, 4, 0.12
REPLAY_SECONDS, MOST_CALLS = 2e-4, 16
POOL_ELEMENTS, FLUSH_ELEMENTS = 3 << 30, 1 << 27
Call = Callable[..., object]


class Timer:
    def __init__(self) -> None:
        torch.cuda.set_stream(torch.cuda.Stream())
        self.inputs = torch.randn(POOL_ELEMENTS, dtype=torch.bfloat16, device="cuda")
        self.outputs = torch.empty_like(self.inputs)
        self.begin, self.end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self.folder = tempfile.TemporaryDirectory()
        self.kernels: dict[tuple[str, str], Call] = {}

    def load(self, name: str, variant: Variant | None) -> Call:
        """With no variant, the kernel as users get it."""
        key = (name, variant.name if variant else DEFAULT)
        if key not in self.kernels:
            path = GEMMS[name].source
            if variant:
                path = Path(self.folder.name) / "variant.tmod"
                path.write_bytes(variant.module_file())
            self.kernels[key] = tilec.load(path)[name]
        return self.kernels[key]

    def arguments(self, name: str, shape: Shape) -> list[list[Tensor]]:
        """For each call of a replay, arrays of its own."""
        sizes = dict(zip("MNK", shape, strict=True))
        shapes = [[sizes[letter] for letter in view] for view in GEMMS[name].views.values()]
        spans = [math.ceil(rows * columns / 512) * 512 for rows, columns in shapes]
        seconds = max(math.prod(shape) / 4e14, sum(spans) / 1.5e12)
        calls = min(math.ceil(REPLAY_SECONDS / seconds), MOST_CALLS)
        pools, starts = (self.inputs, self.inputs, self.outputs), (0, spans[0], 0)
        return [
            [
                pool[call * sum(spans) + start :][: math.prod(dims)].view(dims)
                for pool, start, dims in zip(pools, starts, shapes, strict=True)
            ]
            for call in range(calls)
        ]

    def seconds(self, call: Call, arguments: list[list[Tensor]]) -> float:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        for arrays in arguments:
            call(*arrays)
        graph.capture_end()
        times = []
        for _ in range(2):  # The first replay may have to upload the graph.
            arguments[0][2].fill_(math.nan)
            # This empties L2, and keeps the GPU busy while the host queues the rest.
            self.inputs[-FLUSH_ELEMENTS:].sum()
            self.begin.record()
            graph.replay()
            self.end.record()
            self.end.synchronize()
            times.append(float(self.begin.elapsed_time(self.end)))
        return min(times) / 1e3 / len(arguments)

    def time_shape(
        self, name: str, shape: Shape, builds: Mapping[Build, Variant]
    ) -> dict[str, float]:
        arguments = self.arguments(name, shape)
        first, second, _ = GEMMS[name].views.values()
        cublas = functools.partial(multiply, first == "KM", second == "NK")
        cublas(*arguments[0])
        result = arguments[0][2]
        expected = result.clone()
        calls: dict[str, Call] = {CUBLAS: cublas, DEFAULT: self.load(name, None)}
        for build, variant in builds.items():
            calls[str(build)] = functools.partial(
                self.load(name, variant), sides=build.sides, parts=build.parts
            )
        times, errors = {}, {}
        for key, call in calls.items():
            times[key] = self.seconds(call, arguments)
            errors[key] = (result - expected).abs_().max()
        for key, error in errors.items():
            # Elements have a deviation of sqrt(K), and a few are six times that.
            if not error < math.sqrt(shape[2]) / 10:
                raise ValueError(f"{key} is off by {float(error):.3g} on {name} of {shape}")
        return times


def multiply(flips_a: bool, flips_b: bool, a: Tensor, b: Tensor, c: Tensor) -> None:
    torch.mm(a.T if flips_a else a, b.T if flips_b else b, out=c)


def worth_timing(
    name: str, shapes: Sequence[Shape], variants: Sequence[Variant]
) -> list[dict[Build, Variant]]:
    calls, draws = call_values(GEMMS[name], shapes), random.Random(0)
    prices = [priced_builds(variant, calls) for variant in variants]
    lists = []
    for call in range(len(shapes)):
        blurred = [
            (cost * draws.lognormvariate(0, BLUR), build, variant)
            for variant, costs in zip(variants, prices, strict=True)
            for build, cost in costs[call].items()
            if cost < math.inf
        ]
        taken, counts = dict[Build, Variant](), collections.Counter[str]()
        for _, build, variant in sorted(blurred, key=lambda entry: entry[0]):
            counts[variant.name] += 1
            if counts[variant.name] <= BUILDS_OF_VARIANT and len(taken) < BUILDS:
                taken[build] = variant
        lists.append(taken)
    return lists
