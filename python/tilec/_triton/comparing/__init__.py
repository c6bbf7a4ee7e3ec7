"""Runs each launch of a program under Triton and under tilec, and reports how they compare."""

import contextlib
import functools
from collections.abc import Iterator, Mapping

from ..._errors import ArgumentError
from ..._program import Settings
from .. import from_triton
from . import inductor, jit
from .comparer import Comparer
from .report import Comparison


@contextlib.contextmanager
def comparing_triton(
    *,
    tolerance: float | None = None,
    rounds: int = 15,
    device: str | None = None,
    target: str | None = None,
    switches: Mapping[str, object] | None = None,
) -> Iterator[Comparison]:
    """Within it, tilec repeats every launch of a Triton function, from the same bytes.

    The program goes on with Triton's results. `tolerance` replaces those of the float types. Each
    kernel is timed `rounds` times under each compiler. The other options are those of `load`.
    """
    if not (tolerance is None or isinstance(tolerance, int | float) and tolerance >= 0):
        raise ArgumentError(f"tolerance must be a number, at least 0, but is {tolerance!r}")
    if not isinstance(rounds, int) or rounds < 0:
        raise ArgumentError(f"rounds must be an integer, at least 0, but is {rounds!r}")
    settings = Settings.checked(device, target, switches)
    convert = functools.partial(from_triton, device=device, target=target, switches=switches)
    comparer = Comparer(tolerance, rounds)
    with jit.intercepted(comparer, convert), inductor.intercepted(comparer, settings):
        yield comparer.report
