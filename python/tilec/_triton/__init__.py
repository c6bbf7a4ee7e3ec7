"""Runs Triton's functions with Triton's calling convention."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .._errors import ArgumentError
from .._program import Settings
from .function import Grid, JitKernel, TritonKernel
from .inductor import replacing_inductor
from .objects import is_triton_class
from .patches import replaced, wrapped
from .wrappers import AutotunedKernel, FirstConfigKernel, HeuristicKernel

__all__ = ["TritonKernel", "from_triton", "replacing_triton"]


def _convert(function: Any, settings: Settings) -> TritonKernel:
    if is_triton_class(function, "Autotuner"):
        kind = FirstConfigKernel if settings.is_batch_invariant else AutotunedKernel
        return kind(function, _convert(function.fn, settings))
    if is_triton_class(function, "Heuristics"):
        return HeuristicKernel(function, _convert(function.fn, settings))
    if is_triton_class(function, "InterpretedFunction"):
        from triton.runtime.jit import JITFunction

        twin = JITFunction(function.fn, **getattr(function, "kwargs", {}))
        twin.pre_run_hooks = getattr(function, "pre_run_hooks", [])
        return JitKernel(twin, settings)
    if is_triton_class(function, "JITFunction"):
        return JitKernel(function, settings)
    # Projects put caches of their own around a kernel, which tilec has no need of.
    if is_triton_class(function, "KernelInterface") and hasattr(function, "fn"):
        return _convert(function.fn, settings)
    raise ArgumentError(f"from_triton needs a @triton.jit function, but got {function!r}")


_USUAL = Settings()


def from_triton(
    function: Any,
    /,
    *,
    device: str | None = None,
    target: str | None = None,
    switches: Mapping[str, object] | None = None,
    batch_invariant: bool = False,
) -> TritonKernel:
    """A @triton.jit function, with any @triton.autotune and @triton.heuristics, as tilec runs it.

    The options are those of `load`. The result is kept on the function, so calling this for every
    launch is cheap.
    """
    is_usual = device is None and target is None and switches is None and not batch_invariant
    settings = _USUAL if is_usual else Settings.checked(device, target, switches, batch_invariant)
    key = id(function) if is_usual else (id(function), settings)  # A copy shares the attribute.
    try:
        return function.__dict__["_tilec"][key]  # type: ignore[no-any-return]
    except (AttributeError, KeyError):
        kernel = _convert(function, settings)
    return function.__dict__.setdefault("_tilec", {}).setdefault(key, kernel)  # type: ignore[no-any-return]


@contextlib.contextmanager
def replacing_triton(
    *,
    device: str | None = None,
    target: str | None = None,
    switches: Mapping[str, object] | None = None,
    batch_invariant: bool = False,
) -> Iterator[None]:
    """Within it, every launch and `warmup` of a Triton function in the process goes to tilec.

    So do the kernels of torch.compile.
    """
    from triton.runtime.jit import JITFunction, KernelInterface

    settings = Settings.checked(device, target, switches, batch_invariant)
    convert = functools.partial(
        from_triton,
        device=device,
        target=target,
        switches=switches,
        batch_invariant=batch_invariant,
    )

    def run(_original: object, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return convert(function).run(*args, **kwargs)

    def with_grid(function: Any, grid: Grid) -> Callable[..., Any]:
        return functools.partial(JITFunction.run, function, grid=grid)

    with (
        wrapped(JITFunction, "run", run),
        replaced(KernelInterface, "__getitem__", with_grid),
        replacing_inductor(settings),
    ):
        yield
