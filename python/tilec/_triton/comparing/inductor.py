"""Catches the launches of torch.compile's kernels, which Inductor makes past `JITFunction.run`.

Inductor has no public interface for this, so a launch that cannot be read is reported as skipped.
"""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..._elements import BY_NAME
from ..._program import Settings
from ..arguments import Parameter
from ..function import JitKernel
from ..imports import once_imported
from .comparer import Comparer
from .jit import source_of
from .patches import wrapped
from .trial import Launch


def _parameters(function: Any, meta: dict[str, Any]) -> list[Parameter]:
    """Inductor states each type, and what is a multiple of 16. tilec is told no more than that."""
    params = []
    for index, param in enumerate(function.params):
        kind = meta["signature"].get(param.name, "constexpr")
        hints = meta["configs"][0].get((index,), ())
        params.append(
            replace(
                Parameter.of(param),
                is_constexpr=param.is_constexpr or param.name in meta["constants"],
                specializes=False,
                specializes_alignment=any(tuple(h) == ("tt.divisibility", 16) for h in hints),
                scalar_type=kind if kind in BY_NAME else "",
            )
        )
    return params


class _Tuned:
    """One of Inductor's kernels, with the config that it chose."""

    def __init__(self, tuner: Any, config: Any, settings: Settings) -> None:
        self._tuner, self._config = tuner, config
        # One that was compiled in another process, or comes from the cache, has lost its function.
        function = tuner.fn if tuner.fn.fn else tuner._reload_kernel().fn
        meta = tuner._create_compile_meta(config)
        constants = {n: meta["constants"][n] for n in function.arg_names if n in meta["constants"]}
        self._keywords = tuner._create_compile_options(config, meta) | constants
        self._passed = [
            param.name
            for param in function.params
            if param.name not in constants
            or not (param.is_constexpr or param.name in ("num_warps", "num_stages"))
        ]
        self._kernel = JitKernel(function, settings, _parameters(function, meta))
        self._source = source_of(function.fn)

    def launch(self, args: Sequence[Any], kwargs: dict[str, Any], triton: Any) -> Launch:
        args, grid = self._tuner._interpret_args_grid(tuple(args), self._config)
        arguments = dict(zip(self._passed, args, strict=False)) | kwargs | self._keywords
        sizes = tuple(map(int, grid))
        return Launch(
            _name(self._tuner), self._source, sizes, arguments, triton, lambda: self._kernel
        )


def _name(tuner: Any) -> str:
    return str(tuner.fn.__name__)


def _chosen_config(tuner: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Tunes as the first launch would, since that may reset arguments."""
    if not tuner.launchers:
        tuner.precompile()
    if len(tuner.launchers) > 1:
        tuner.autotune_to_one_config(*args, **kwargs)
    [launcher] = tuner.launchers
    is_final = getattr(launcher.config, "found_by_coordesc", False)
    if tuner.inductor_meta.get("coordinate_descent_tuning") and not is_final:
        tuner.launchers = [tuner.coordinate_descent_tuning(launcher, *args, **kwargs)]
    return tuner.launchers[0].config


def intercepted(comparer: Comparer, settings: Settings) -> contextlib.AbstractContextManager[None]:
    known: dict[tuple[Any, int], _Tuned] = {}

    def run(
        original: Any,
        tuner: Any,
        /,
        *args: Any,
        stream: int,
        benchmark_run: bool = False,
        **kwargs: Any,
    ) -> Any:
        triton = functools.partial(
            original, tuner, *args, stream=stream, benchmark_run=benchmark_run, **kwargs
        )
        # Under Triton's interpreter, it makes an ordinary launch.
        if benchmark_run or comparer.is_paused or tuner.triton_interpret:
            return triton()
        with comparer.paused():
            try:
                config = _chosen_config(tuner, args, kwargs)
                if (key := (tuner, id(config))) not in known:
                    known[key] = _Tuned(tuner, config, settings)
                launch = known[key].launch(args, kwargs, triton)
            except Exception as error:
                reason = f"this PyTorch's launch cannot be read: {error!r}"
            else:
                return comparer.run(launch)
            result = triton()
            comparer.skip(_name(tuner), str(tuner.filename), reason)
            return result

    return once_imported(
        "torch._inductor.runtime.triton_heuristics",
        lambda module: wrapped(module.CachingAutotuner, "run", run),
    )
