"""The kernels of torch.compile, which Inductor launches past `JITFunction.run`.

Inductor has no public interface for this, so any of these reads may fail in another version.
"""

import contextlib
import functools
import sys
import warnings
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from .._elements import BY_NAME
from .._errors import ArgumentError, CompileError, CompileWarning
from .._program import Settings
from .._shortcuts import define
from .arguments import Parameter
from .function import JitKernel
from .imports import once_imported
from .patches import replaced

LAUNCHER = "torch._inductor.runtime.triton_heuristics"
Launcher = Callable[..., None]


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


class Tuned:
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
        self.kernel = JitKernel(function, settings, _parameters(function, meta))

    def bind(
        self, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[tuple[int, ...], dict[str, Any]]:
        """The grid and the keywords of the same launch as a Triton function's."""
        args, grid = self._tuner._interpret_args_grid(tuple(args), self._config)
        arguments = dict(zip(self._passed, args, strict=False)) | kwargs | self._keywords
        return tuple(map(int, grid)), arguments

    def launcher(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Launcher:
        """For all launches, given the first. Inductor's guards keep its types and alignments."""
        meta = self._tuner.inductor_meta
        grid = sys.modules[LAUNCHER].GridExpr.from_meta(meta, self._config)
        rest, names = dict(self._keywords), self.kernel.arg_names
        fixed = {f"_fixed_{name}": rest.pop(name) for name in names if name in rest}
        values = [name if name not in self._keywords else f"_fixed_{name}" for name in names]
        keywords = ", ".join(f"{name}={value}" for name, value in zip(names, values, strict=True))
        sizes = f"{grid.x_grid}, {grid.y_grid}, {grid.z_grid}"
        prepared = self.kernel.prepared(*self.bind(args, kwargs))
        parameters = ", ".join([*self._passed, *meta.get("extra_launcher_args", ())])
        lines = [
            f"def function(_stream, {parameters}):",
            *(f"    {line}" for line in grid.prefix),
            f"    if not (_prepared and _prepared(_stream, {sizes}, {', '.join(values)})):",
            f"        _launch(({sizes}), {keywords}, **_rest)",
        ]
        helpers = {"_prepared": prepared, "_launch": self.kernel.launch, "_rest": rest}
        return define(lines, fixed | helpers)  # type: ignore[no-any-return]


def name_of(tuner: Any) -> str:
    return str(tuner.fn.__name__)


def chosen_config(tuner: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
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


def _announce(what: str, reason: object) -> None:
    warnings.warn(f"Triton runs {what} in place of tilec: {reason}", CompileWarning, stacklevel=2)


@functools.cache
def _launchers(settings: Settings) -> "weakref.WeakKeyDictionary[Any, Launcher | None]":
    """By kernel, with None for one that is left to Triton. They outlast a block."""
    return weakref.WeakKeyDictionary()


def _prepare(
    tuner: Any, args: Sequence[Any], kwargs: dict[str, Any], settings: Settings
) -> Launcher | None:
    try:
        config = chosen_config(tuner, args, kwargs)
        if not tuner.launchers[0].store_cubin:
            return Tuned(tuner, config, settings).launcher(args, kwargs)
        _announce(name_of(tuner), "a C++ wrapper launches it")
    except (ArgumentError, CompileError) as error:
        _announce(name_of(tuner), error)
    except (AttributeError, KeyError, TypeError) as error:
        _announce(name_of(tuner), f"this PyTorch's launch cannot be read: {error!r}")
    return None


def _replacement(original: Any, settings: Settings) -> Callable[..., Any]:
    launchers = _launchers(settings)

    def run(
        tuner: Any, /, *args: Any, stream: int, benchmark_run: bool = False, **kwargs: Any
    ) -> Any:
        # Under Triton's interpreter, it makes an ordinary launch.
        if not benchmark_run and not tuner.triton_interpret:
            try:
                launcher = launchers[tuner]
            except KeyError:
                launcher = launchers[tuner] = _prepare(tuner, args, kwargs, settings)
            try:
                if launcher:
                    return launcher(stream, *args, **kwargs)
            except (ArgumentError, CompileError) as error:  # Nothing was launched.
                launchers[tuner] = None
                _announce(name_of(tuner), error)
        return original(tuner, *args, stream=stream, benchmark_run=benchmark_run, **kwargs)

    return run


def replacing_inductor(settings: Settings) -> contextlib.AbstractContextManager[None]:
    def replace_run(module: Any) -> contextlib.AbstractContextManager[None]:
        owner = module.CachingAutotuner
        return replaced(owner, "run", _replacement(owner.run, settings))

    graphs = getattr(sys.modules.get("torch._inductor.cudagraph_trees"), "local", None)
    if getattr(graphs, "tree_manager_containers", None):
        _announce("the CUDA graphs that it has recorded", "call torch.compiler.reset() first")
    return once_imported(LAUNCHER, replace_run)
