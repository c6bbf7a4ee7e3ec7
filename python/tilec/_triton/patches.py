"""Replaces methods of Triton's and PyTorch's classes for a while."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from .imports import DYNAMO, once_imported


@contextlib.contextmanager
def replaced(owner: type, name: str, method: Callable[..., Any]) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, method)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextlib.contextmanager
def wrapped(owner: type, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """`wrapper` is given the original method, and then the call's arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    # After a graph break, torch.compile would trace the wrapper too.
    def untraced(dynamo: Any) -> contextlib.AbstractContextManager[None]:
        return replaced(owner, name, dynamo.disable(method))

    with replaced(owner, name, method), once_imported(DYNAMO, untraced):
        yield
