"""Finds each launch's row of the report, and gives it a trial if tilec takes it."""

import contextlib
import functools
import math
import sys
import threading
from collections.abc import Iterator
from typing import Any

from ..function import Specialization
from .memory import Memory
from .report import ComparedKernel, Comparison, Skip
from .trial import Launch, Trial


class Comparer:
    def __init__(self, tolerance: float | None, rounds: int) -> None:
        self.report = Comparison()
        self._tolerance, self._rounds = tolerance, rounds
        self._rows: dict[object, ComparedKernel] = {}
        self._ir: dict[Specialization, str] = {}
        self._lock, self._thread = threading.RLock(), threading.local()

    @property
    def is_paused(self) -> bool:
        return getattr(self._thread, "is_paused", False)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """This thread's launches go straight to Triton, and those of other threads wait."""
        with self._lock:
            before, self._thread.is_paused = self.is_paused, True
            try:
                yield
            finally:
                self._thread.is_paused = before

    def skip(self, name: str, source: str, reason: str) -> None:
        """Counts a launch that could not even be described."""
        row = self._row((name, source), ComparedKernel(name, source, "", ()))
        row._record("skipped", reason)

    def _row(self, key: object, new: ComparedKernel) -> ComparedKernel:
        row = self._rows.setdefault(key, new)
        if row is new:
            self.report.kernels.append(row)
        row.launches += 1
        return row

    def run(self, launch: Launch) -> Any:
        """Call it while paused. Gives what Triton's launch does, and raises only what that does.

        The exception is a fault of tilec's code on a GPU, after which nothing can run there.
        """
        if not math.prod(launch.grid):
            return launch.triton()
        torch = sys.modules.get("torch")
        # Selective checkpointing and the like must not see the copies.
        with torch._C._DisableTorchDispatch() if torch else contextlib.nullcontext():
            return self._run(launch)

    def _run(self, launch: Launch) -> Any:
        new = ComparedKernel(launch.name, launch.source, "", launch.grid)
        key: object = launch.name, launch.source
        trial = None
        try:
            memory, kernel = Memory(launch.arguments), launch.tilec()
            specialization, place = kernel._specialize((), launch.arguments)
            new.signature = specialization.signature
            # One time cannot stand for launches of very different sizes.
            sizes = math.prod(launch.grid), memory.argument_bytes
            key = specialization, *(size.bit_length() for size in sizes)
            if self._rows.get(key, new).outcome not in ("refused", "failed"):
                if specialization not in self._ir:
                    specialization._prepare(place)
                    self._ir[specialization] = specialization.asm["mlir"]
                ours = functools.partial(kernel.launch, launch.grid, **launch.arguments)
                trial = Trial(launch, ours, self._ir[specialization], place, memory)
        except Skip as reason:
            new._record("skipped", str(reason))
        except Exception as error:
            new._record("refused", str(error) or repr(error))
        result = launch.triton()  # If it raises, there is nothing to report.
        row = self._row(key, new)
        row._record(new.outcome, new.reason)
        if trial:
            trial.finish(row, self._tolerance, self._rounds)
        return result
