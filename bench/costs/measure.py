"""Times the likelier variants on each shape, from cold caches, and checks their results."""

import functools
import math
import random
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import tilec

from .builds import GEMMS, Shape, Variant
from .fit import CUBLAS, DEFAULT
from .formulas import call_values, cost_of

# A poor model must not hide the variants that would correct it, so some are drawn at random.
CHEAPEST, DRAWN, DRAWN_WITHIN = 24, 12, 2.5
REPLAY_SECONDS, MOST_CALLS = 2e-4, 16
POOL_ELEMENTS, FLUSH_ELEMENTS = 3 << 30, 1 << 27
Call = Callable[[Tensor, Tensor, Tensor], object]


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
        graph.replay()  # The first replay uploads the graph.
        arguments[0][2].fill_(math.nan)
        # This empties L2, and keeps the GPU busy while the host queues the rest.
        self.inputs[-FLUSH_ELEMENTS:].sum()
        self.begin.record()
        graph.replay()
        self.end.record()
        self.end.synchronize()
        return float(self.begin.elapsed_time(self.end)) / 1e3 / len(arguments)

    def time_shape(self, name: str, shape: Shape, variants: Sequence[Variant]) -> dict[str, float]:
        arguments = self.arguments(name, shape)
        first, second, _ = GEMMS[name].views.values()
        cublas = functools.partial(multiply, first == "KM", second == "NK")
        cublas(*arguments[0])
        result = arguments[0][2]
        expected = result.clone()
        calls: dict[str, Call] = {CUBLAS: cublas, DEFAULT: self.load(name, None)}
        calls |= {variant.name: self.load(name, variant) for variant in variants}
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
) -> list[list[Variant]]:
    calls, draws = call_values(GEMMS[name], shapes), random.Random(0)
    lists = []
    for costs in np.array([cost_of(variant, calls, {}) for variant in variants]).T:
        near = [variants[i] for i in np.argsort(costs) if costs[i] < DRAWN_WITHIN * costs.min()]
        rest = near[CHEAPEST:]
        lists.append(near[:CHEAPEST] + draws.sample(rest, min(DRAWN, len(rest))))
    return lists
