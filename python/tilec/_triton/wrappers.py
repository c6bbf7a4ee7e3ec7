"""@triton.heuristics and @triton.autotune."""

import concurrent.futures
import contextlib
import copy
import functools
import math
import os
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from ctypes import byref, c_double, c_void_p
from typing import Any

from .. import _native
from .._arrays import HOST, Place, library_of
from .._errors import ArgumentError, CompileError, NoCodeError
from .function import Grid, Specialization, TritonKernel

_RUNS = 15
_FLUSH_BYTES = 256 << 20


class HeuristicKernel(TritonKernel):
    def __init__(self, heuristics: Any, inner: TritonKernel) -> None:
        super().__init__(heuristics)
        self._inner = inner

    def _completed(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        completed = dict(kwargs)
        known = dict(zip(self.arg_names, args, strict=False), **kwargs)
        for name, rule in self.function.values.items():
            known[name] = completed[name] = rule(known)
        return completed

    def launch(self, grid: Grid, /, *args: Any, **kwargs: Any) -> Specialization:
        return self._inner.launch(grid, *args, **self._completed(args, kwargs))

    def _specialize(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Specialization, Place]:
        return self._inner._specialize(args, self._completed(args, kwargs))


def _assign(array: Any, value: Any) -> None:
    (array.detach() if library_of(array) == "torch" else array)[...] = value


def _copy_of(array: Any) -> Any:
    return array.detach().clone() if library_of(array) == "torch" else array.copy()


@contextlib.contextmanager
def flush_buffer() -> Iterator[c_void_p]:
    """Memory whose filling empties L2, and keeps the GPU busy while Python prepares a launch."""
    memory = c_void_p()
    _native.runtime().tilecAlloc(_FLUSH_BYTES, byref(memory))  # Timing works without it.
    try:
        yield memory
    finally:
        _native.runtime().tilecFree(memory)


def seconds_of(launch: Callable[[], object], stream: int, flush: c_void_p) -> float:
    runtime, timer, seconds = _native.runtime(), c_void_p(), c_double()
    if flush:
        _native.check(runtime.tilecFill(stream, flush, 0, _FLUSH_BYTES))
    _native.check(runtime.tilecTimerStart(stream, byref(timer)))
    try:
        launch()
    finally:
        status = runtime.tilecTimerStop(timer, byref(seconds))
    _native.check(status)
    return seconds.value


class AutotunedKernel(TritonKernel):
    """Keeps its own choices, since the best for Triton's code need not be the best for tilec's."""

    def __init__(self, tuner: Any, inner: TritonKernel) -> None:
        super().__init__(tuner)
        self._inner = inner
        self.cache: dict[tuple[Any, ...], Any] = {}  #: The config for each key.
        self.best_config: Any = None
        self._untimed: dict[tuple[Any, ...], Any] = {}

    def launch(self, grid: Grid, /, *args: Any, **kwargs: Any) -> Specialization:
        tuner = self.function
        config = tuner.configs[0]
        if len(tuner.configs) > 1:
            named = dict(zip(self.arg_names, args, strict=False), **kwargs)
            key = (
                *[named[name] for name in tuner.keys if name in named],
                *[getattr(value, "dtype", None) for value in named.values()],
            )
            config = self.cache.get(key) or self._choose(key, grid, args, kwargs)
        self.best_config = tuner.best_config = config
        return self._inner.launch(grid, *args, **self._configured(config, args, kwargs))

    def _specialize(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Specialization, Place]:
        config = self._pruned(args, kwargs)[0]
        return self._inner._specialize(args, self._configured(config, args, kwargs))

    def warmup(self, /, *args: Any, grid: Grid | None = None, **kwargs: Any) -> Any:
        """Compiles every config that pruning leaves, and lists those that compile."""
        return [found for _, found, _ in self._compiled(self._pruned(args, kwargs), args, kwargs)]

    def _named(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        return dict(zip(self.arg_names, args, strict=False), **kwargs)

    def _configured(
        self, config: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Runs the config's hook, and returns the call's keywords with the config's."""
        if not config.kwargs.keys().isdisjoint(kwargs):
            names = ", ".join(sorted(config.kwargs.keys() & kwargs.keys()))
            raise ArgumentError(f"the call gives {names}, which @triton.autotune chooses")
        completed = {**kwargs, **config.all_kwargs()}
        if config.pre_hook:
            config.pre_hook(self._named(args, completed))
        return completed

    def _pruned(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        if len(self.function.configs) == 1:
            return list(self.function.configs)
        tuner = copy.copy(self.function)
        tuner.nargs = self._named(args, {})
        return list(tuner.prune_configs(dict(kwargs))) or tuner.configs[:1]

    def _compiled(
        self, configs: list[Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> list[tuple[Any, Specialization, Place]]:
        """Compiles side by side, and drops the configs that fail, unless all do."""
        found = [
            (config, *self._inner._specialize(args, self._configured(config, args, kwargs)))
            for config in configs
        ]
        with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            errors = [f.exception() for f in [pool.submit(s._prepare, at) for _, s, at in found]]
        for error in errors:
            if error and (all(errors) or not isinstance(error, CompileError)):
                raise error
        return [entry for entry, error in zip(found, errors, strict=True) if not error]

    def _first_that_compiles(
        self, configs: list[Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        errors = []
        for config in configs:
            try:
                return self._compiled([config], args, kwargs)[0][0]
            except CompileError as error:
                errors.append(error)
        raise errors[0]

    def _choose(
        self, key: tuple[Any, ...], grid: Grid, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        configs = self._pruned(args, kwargs)
        _, place = self._inner._specialize(args, self._configured(configs[0], args, kwargs))
        with place.entered():
            if len(configs) == 1:
                best = self.cache[key] = configs[0]
            elif place == HOST or place.is_capturing():
                # Nothing can be timed now, but a later call on a GPU may yet be.
                if key in self._untimed:
                    return self._untimed[key]
                best = self._untimed[key] = self._first_that_compiles(configs, args, kwargs)
            else:
                configs = [config for config, _, _ in self._compiled(configs, args, kwargs)]
                with flush_buffer() as flush:
                    time = functools.partial(self._time, grid, args, kwargs, place.stream(), flush)
                    best = self.cache[key] = min(configs, key=time)
        self._before_run(self._named(args, {**kwargs, **best.all_kwargs()}), reset_only=True)
        return best

    def _before_run(self, named: dict[str, Any], **options: bool) -> None:
        if self.function.user_defined_pre_hook:
            self.function.pre_hook(named, **options)
            return
        for name in self.function.reset_to_zero:
            if named[name] is not None:
                _assign(named[name], 0)

    def _time(
        self,
        grid: Grid,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        stream: int,
        flush: c_void_p,
        config: Any,
    ) -> float:
        tuner, samples = self.function, []
        for _ in range(1 + _RUNS):
            completed = self._configured(config, args, kwargs)
            named = self._named(args, completed)
            self._before_run(named)
            kept = {n: _copy_of(named[n]) for n in tuner.restore_value if named[n] is not None}
            launch = functools.partial(self._inner.launch, grid, *args, **completed)
            failure = None
            try:
                samples.append(seconds_of(launch, stream, flush))
            except Exception as error:
                failure = error
                if isinstance(error, NoCodeError):  # The card cannot hold it.
                    return math.inf
                raise
            finally:
                if tuner.user_defined_post_hook:
                    tuner.post_hook(named, exception=failure)
                for name, saved in kept.items():
                    _assign(named[name], saved)
        return statistics.median(samples[1:])  # The first run loads the code.


class FirstConfigKernel(AutotunedKernel):
    """For batch invariance: configs add in different orders, so every call takes the same one."""

    def _pruned(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        configs, left = self.function.configs, super()._pruned(args, kwargs)
        if configs[0] not in left and self.function.early_config_prune:
            raise ArgumentError(
                "this call is not batch-invariant: early_config_prune drops the first config, "
                "which every call must take"
            )
        return list(configs[:1])
