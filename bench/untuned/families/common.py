"""What the families make their data and their peers from."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..case import Data, Run

BF16, F32, I32 = torch.bfloat16, torch.float32, torch.int32


def normal(*shape: int, dtype: Any = BF16, scale: float = 1) -> Tensor:
    if dtype in (BF16, F32):
        return torch.empty(shape, dtype=dtype).normal_(0, scale)
    return torch.randn(shape).to(dtype)


def poisoned(*shape: int, dtype: Any = BF16) -> Tensor:
    return torch.full(shape, math.nan if dtype.is_floating_point else -1, dtype=dtype)


def lower_triangle(size: int) -> Tensor:
    return torch.ones(size, size, dtype=torch.bool).tril()


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """torch.compile, which is not even imported until the first call."""
    made = functools.cache(lambda: torch.compile(function, dynamic=False))
    return lambda *args, **keywords: made()(*args, **keywords)


def unchecked(run: Run) -> Run:
    """For a peer that does as much work as the kernel, but not the same."""

    def dropping_results(data: Data) -> None:
        run(data)

    return dropping_results
