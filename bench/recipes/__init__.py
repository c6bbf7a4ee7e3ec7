"""How to check each workload, and the peers that compute the same thing.

These modules need PyTorch, so only the GPU process loads them. Each has RECIPES, by workload.
"""

import importlib
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import torch
from torch import Tensor

from ..cases import Case
from ..workload import View

ROTATION_BYTES = 250e6  # Five times an H100's L2.

# The views that a kernel writes, in order. One need not be in a tuple.
Outputs: TypeAlias = Tensor | tuple[Tensor, ...]
# Takes all of a workload's views. It may return new tensors instead of writing them.
Run = Callable[..., Outputs]
# Gives the ways to run a case, by label. The fastest stands for the peer.
Peer = Callable[[Case], dict[str, Run]]


class Skipped(Exception):
    """A peer is not installed, or does not take this case."""


@dataclass(frozen=True)
class Prebuilt:
    """A Run that was compiled earlier, and how long that took."""

    run: Run
    seconds: float

    def __call__(self, *views: Tensor) -> Outputs:
        return self.run(*views)


def dtype_of(view: View) -> torch.dtype:
    return getattr(torch, view.element.torch_name)


def random_views(case: Case) -> list[Tensor]:
    """Standard normal floats and uniform bytes. Wider integers are 0: a recipe sets them."""

    def make(view: View, shape: tuple[int, ...]) -> Tensor:
        dtype = dtype_of(view)
        if not view.reads or (not dtype.is_floating_point and view.element.bytes > 1):
            return torch.zeros(shape, dtype=dtype, device="cuda")
        if dtype.is_floating_point:
            return torch.randn(shape, device="cuda").to(dtype)
        return torch.randint(0, 256, shape, dtype=torch.uint8, device="cuda").view(dtype)

    return list(map(make, case.workload.views, case.shapes))


@dataclass(frozen=True)
class Recipe:
    reference: Run  # Takes the read views alone, with floats as float64.
    peers: dict[str, Peer]
    make_views: Callable[[Case], list[Tensor]] = random_views
    tolerance: float | None = None  # In place of that of each output's type.
    sizes: str = ""  # Dimensions that the reference takes after the views.
    scalars: Callable[[Case], dict[str, int]] = lambda case: {}  # The kernel's, by name.


def recipe_for(case: Case) -> Recipe:
    module = importlib.import_module(f".{case.workload.recipes}", __name__)
    recipe: Recipe = module.RECIPES[case.workload.name]
    return recipe


def as_tuple(outputs: Outputs) -> tuple[Tensor, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


def inputs_as(dtype: torch.dtype, case: Case, views: list[Tensor]) -> list[Tensor]:
    """The read views, with floats converted."""
    return [
        tensor.to(dtype) if tensor.is_floating_point() else tensor
        for view, tensor in zip(case.workload.views, views, strict=True)
        if view.reads
    ]


def only(run: Run) -> Peer:
    return lambda case: {"": run}


def compiled(case: Case) -> dict[str, Run]:
    """torch.compile of the reference, computed in f32."""
    recipe = recipe_for(case)
    formula, sizes = recipe.reference, list(map(case.size, recipe.sizes))
    types = [dtype_of(view) for view in case.workload.views if view.writes]

    def function(*views: Tensor) -> Outputs:
        results = as_tuple(formula(*inputs_as(torch.float32, case, list(views)), *sizes))
        return tuple(r.to(dtype) for r, dtype in zip(results, types, strict=True))

    torch.compiler.reset()  # Or it gives up after a few shapes.
    return {"": torch.compile(function, dynamic=False)}


# Two ways, since the driver's own copy is a fifth slower at some sizes than at others.
COPIES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "memcpy": lambda source, target: target.copy_(source),
    "kernel": lambda source, target: torch.mul(source, 1, out=target),
}


def view_copy(case: Case) -> dict[str, Run]:
    """The speed of memory. Its result is checked against the first view."""

    def run(way: str, *views: Tensor) -> Outputs:
        return COPIES[way](views[0], views[-1])

    return {way: partial(run, way) for way in COPIES}


def equal_copy(case: Case) -> dict[str, Run]:
    """A copy of ones that moves as many bytes as the case does, whatever its views."""
    size, count = case.bytes // 8, min(math.ceil(ROTATION_BYTES / case.bytes), 1024)
    pairs = itertools.cycle(
        [(torch.ones(size, device="cuda"), torch.empty(size, device="cuda")) for _ in range(count)]
    )

    def run(way: str, *views: Tensor) -> Outputs:
        return COPIES[way](*next(pairs))

    return {way: partial(run, way) for way in COPIES}
