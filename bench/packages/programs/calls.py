"""What the programs share: sizes, random arguments, and a call with its backward pass."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Program = Callable[[int], None]
WIDTH, HIDDEN, VOCABULARY = 4096, 14336, 32000
SEQUENCE = 2048


def normal(*shape: int, scale: float = 1, dtype: Any = torch.bfloat16) -> Tensor:
    return torch.empty(shape, dtype=dtype).normal_(0, scale)


def backward(outputs: Any) -> None:
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    wanted = [output for output in outputs if getattr(output, "requires_grad", False)]
    torch.autograd.backward(wanted, [torch.randn_like(output) for output in wanted])


class Fixed:
    """An argument that gets no gradient."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor


def with_gradient(value: Any) -> Any:
    if isinstance(value, Fixed):
        return value.tensor
    is_float = isinstance(value, Tensor) and value.is_floating_point()
    return value.requires_grad_().clone() if is_float else value  # Some layers work in place.


def call(
    path: str, arguments: Callable[[int], tuple[Any, ...]], trains: bool = True, **keywords: Any
) -> Program:
    def program(tokens: int) -> None:
        module, name = path.rsplit(".", 1)
        function = getattr(importlib.import_module(module), name)
        outputs = function(*map(with_gradient, arguments(tokens)), **keywords)
        if trains:
            backward(outputs)

    return program


def batches(tokens: int) -> tuple[int, int]:
    return max(tokens // SEQUENCE, 1), min(tokens, SEQUENCE)


def rows(tokens: int, width: int = WIDTH) -> Tensor:
    return normal(*batches(tokens), width)
