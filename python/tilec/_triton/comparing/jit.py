"""Catches the launches of @triton.jit functions, below their autotuners and heuristics."""

import contextlib
import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any

from ..function import TritonKernel
from ..patches import wrapped
from .comparer import Comparer
from .trial import Launch


def source_of(function: Any) -> str:
    return f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}"


@contextlib.contextmanager
def _hooks_run_once(function: Any, args: Any, kwargs: Any) -> Iterator[None]:
    """They may prepare the arguments, so they come before the copies."""
    hooks = function.pre_run_hooks
    for hook in (kept := list(hooks)):
        hook(*args, **kwargs)
    hooks.clear()
    try:
        yield
    finally:
        hooks[:0] = kept


@contextlib.contextmanager
def intercepted(comparer: Comparer, convert: Callable[[Any], TritonKernel]) -> Iterator[None]:
    from triton.runtime.autotuner import Autotuner
    from triton.runtime.interpreter import InterpretedFunction
    from triton.runtime.jit import JITFunction

    def run(
        original: Any, function: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any
    ) -> Any:
        triton = functools.partial(original, function, *args, warmup=warmup, **kwargs)
        if warmup or comparer.is_paused:
            return triton(grid=grid)
        with comparer.paused(), _hooks_run_once(function, args, kwargs):
            arguments = dict(zip(function.arg_names, args, strict=False)) | kwargs
            if callable(grid):
                params = inspect.signature(function.fn).parameters.values()
                grid = grid({p.name: arguments.get(p.name, p.default) for p in params})
            sizes = tuple(map(operator.index, grid))
            return comparer.run(
                Launch(
                    function.fn.__name__,
                    source_of(function.fn),
                    sizes,
                    arguments,
                    functools.partial(triton, grid=sizes),
                    lambda: convert(function),
                )
            )

    def tune(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        with comparer.paused():
            return original(*args, **kwargs)

    with (
        wrapped(JITFunction, "run", run),
        wrapped(InterpretedFunction, "run", run),
        wrapped(Autotuner, "_bench", tune),
    ):
        yield
