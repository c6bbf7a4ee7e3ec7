"""Catches the launches of torch.compile's kernels, which Inductor makes past `JITFunction.run`.

Inductor has no public interface for this, so a launch that cannot be read is reported as skipped.
"""

import contextlib
import functools
from typing import Any

from ..._program import Settings
from ..imports import once_imported
from ..inductor import LAUNCHER, Tuned, chosen_config, name_of
from ..patches import wrapped
from .comparer import Comparer
from .jit import source_of
from .trial import Launch


def intercepted(comparer: Comparer, settings: Settings) -> contextlib.AbstractContextManager[None]:
    known: dict[tuple[Any, int], Tuned] = {}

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
                config = chosen_config(tuner, args, kwargs)
                if (key := (tuner, id(config))) not in known:
                    known[key] = Tuned(tuner, config, settings)
                kernel, (grid, arguments) = known[key].kernel, known[key].bind(args, kwargs)
                source = source_of(kernel.function.fn)
                launch = Launch(name_of(tuner), source, grid, arguments, triton, lambda: kernel)
            except Exception as error:
                reason = f"this PyTorch's launch cannot be read: {error!r}"
            else:
                return comparer.run(launch)
            result = triton()
            comparer.skip(name_of(tuner), str(tuner.filename), reason)
            return result

    return once_imported(
        LAUNCHER,
        lambda module: wrapped(module.CachingAutotuner, "run", run),
    )
