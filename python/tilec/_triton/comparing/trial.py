"""Checks and times one launch, and leaves its memory as Triton's code does."""

import contextlib
import math
import re
import statistics
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..._arrays import HOST, Place
from ..._errors import DeviceError
from ..function import TritonKernel
from ..wrappers import flush_buffer, seconds_of
from .memory import Contents, Difference, Memory
from .report import ComparedKernel, Skip

_REPEATS = 3  # Of Triton's code, to see whether it agrees with itself.
_SPIN_CYCLES = 1_000_000


@dataclass(frozen=True)
class Launch:
    """One launch, with every constant chosen."""

    name: str
    source: str
    grid: tuple[int, ...]
    arguments: Mapping[str, Any]  # By name, with the launch keywords.
    triton: Callable[[], Any]
    tilec: Callable[[], TritonKernel]  # What takes the same arguments.


def _check_repeatable(ir: str) -> None:
    """What a kernel does beyond the storages of its arguments cannot be undone."""
    casts = re.findall(r"(%\w+) = tile\.address ", ir)
    if not set(re.findall(r"= tile\.pointer (%[\w#]+)", ir)) <= set(casts):
        raise Skip("it computes addresses, so it may write memory that is no argument")
    if " tile.volatile_asm " in ir:
        raise Skip("it has inline assembly with side effects")


def _describe(difference: Difference) -> str:
    text = f"{difference.names} has {difference.example}"
    if difference.tolerance and math.isfinite(difference.error):
        text += f", an error of {difference.error:.2g} where {difference.tolerance:.2g} is allowed"
    return text


def time_in_turn(
    launches: list[Callable[[], object]], reset: Callable[[], None], place: Place, rounds: int
) -> list[float]:
    """The median seconds of each, always from the same bytes and with L2 emptied."""
    samples: list[list[float]] = [[] for _ in launches]
    turns = list(zip(launches, samples, strict=True))
    with place.entered(), flush_buffer() as flush:
        for _ in range(rounds):
            for launch, times in turns:
                reset()
                # The GPU spins while the host queues the rest, so the host's time does not count.
                sys.modules["torch"].cuda._sleep(_SPIN_CYCLES)
                times.append(seconds_of(launch, place.stream(), flush))
            turns.reverse()
    return [statistics.median(times) for times in samples]


@contextlib.contextmanager
def _skipped_if_full() -> Iterator[None]:
    try:
        yield
    except sys.modules["torch"].OutOfMemoryError:
        raise Skip("the GPU has no room for copies of its arguments") from None


class Trial:
    """Made just before Triton's launch, and finished just after."""

    def __init__(
        self, launch: Launch, ours: Callable[[], object], ir: str, place: Place, memory: Memory
    ) -> None:
        _check_repeatable(ir)
        if place.is_capturing():
            raise Skip("it was captured in a CUDA graph")
        self._launch, self._ours, self._place, self._memory = launch, ours, place, memory
        self._has_atomics = " tile.atomic " in ir
        memory.wait()
        with _skipped_if_full():
            self._before = memory.copy()

    def finish(self, row: ComparedKernel, tolerance: float | None, rounds: int) -> None:
        try:
            with _skipped_if_full():
                expected = self._memory.copy_changes(self._before)
                try:
                    self._compare(row, expected, tolerance, rounds)
                finally:
                    self._put_back(row, expected)
        except Skip as reason:
            row._record("skipped", str(reason))

    def _compare(
        self, row: ComparedKernel, expected: Contents, tolerance: float | None, rounds: int
    ) -> None:
        memory = self._memory
        memory.restore(self._before)
        try:
            self._ours()
            memory.wait()
        except Exception as error:
            row._record("failed", str(error))
            return
        found = list(memory.differences(self._before, expected, tolerance))
        row.checked += 1
        row.error = max([row.error, *(difference.error for difference in found)])
        if wrong := [d for d in found if d.error > d.tolerance]:
            self._explain(row, wrong, expected, tolerance)
        else:
            row._record("agrees")
        if rounds and self._place != HOST and not row.triton_seconds:
            launches = [self._launch.triton, self._ours]
            row.triton_seconds, row.tilec_seconds = time_in_turn(
                launches, lambda: memory.restore(self._before), self._place, rounds
            )
            row.grid = self._launch.grid

    def _explain(
        self,
        row: ComparedKernel,
        wrong: list[Difference],
        expected: Contents,
        tolerance: float | None,
    ) -> None:
        """A result that depends on the order of the programs is no fault of either compiler."""
        unsteady: set[str] = set()
        for _ in range(_REPEATS):
            self._memory.restore(self._before)
            self._launch.triton()
            found = self._memory.differences(self._before, expected, tolerance)
            unsteady |= {d.names for d in found if d.error > d.tolerance}
        if steady := [d for d in wrong if d.names not in unsteady]:
            hint = "; it has atomics, whose order may differ" * self._has_atomics
            row._record("differs", _describe(steady[0]) + hint)
        else:
            row._record("varies", f"Triton's own results in {wrong[0].names} vary from run to run")

    def _put_back(self, row: ComparedKernel, expected: Contents) -> None:
        try:
            self._memory.restore(expected)
            self._memory.wait()
        except RuntimeError as error:
            row._record("failed", str(error))
            raise DeviceError(
                f"the GPU failed while '{row.name}' ({row.source}) was compared, and can run "
                f"nothing more in this process: {error}"
            ) from error
