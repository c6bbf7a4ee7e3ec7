"""Keeps PyTorch's autograd right about tile kernels, which it cannot differentiate."""

import sys
from collections.abc import Iterable
from typing import Any

from ._errors import ArgumentError
from ._shortcuts import Shortcut


def is_tracked(value: object) -> bool:
    return hasattr(value, "requires_grad")


def refuse_gradients(name: str, tensor: Any) -> None:
    """The gradients that flow through a kernel would be lost without a word."""
    torch = sys.modules["torch"]
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ArgumentError(
            f"argument '{name}' requires a gradient, which a kernel does not compute; call it "
            "under torch.no_grad() or in an autograd.Function, or pass the tensor's detach()"
        )
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise ArgumentError(
            f"argument '{name}' has a forward-mode gradient, which a kernel does not compute; "
            "pass the tensor's detach()"
        )


def note_writes(tensors: Iterable[Any]) -> None:
    """Bumps their versions, so that a backward pass that saved one of them raises an error."""
    for tensor in tensors:
        sys.modules["torch"].autograd.graph.increment_version(tensor)


def add_to_shortcut(shortcut: Shortcut, tensors: list[str], written: list[str]) -> None:
    """The same for the shortcut's parameters of these names."""
    torch = sys.modules["torch"]
    requires = " or ".join(f"{name}.requires_grad" for name in tensors)
    shortcut.require(f"not (({requires}) and {shortcut.refer_to(torch.is_grad_enabled)}())")
    shortcut.require(f"{shortcut.refer_to(torch.autograd.forward_ad)}._current_level < 0")
    if written:
        # The public form, which older versions need, takes twice as long.
        bump = torch._C._increment_version if torch.__version__ >= "2.5" else note_writes
        shortcut.do_afterwards(f"{shortcut.refer_to(bump)}(({', '.join(written)},))")
