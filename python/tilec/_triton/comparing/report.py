"""What a comparison found."""

import os
import statistics
from dataclasses import dataclass, field
from typing import Literal, get_args

# A kernel has the last of these that any of its launches had.
Outcome = Literal["skipped", "agrees", "varies", "differs", "failed", "refused"]
_OUTCOMES = get_args(Outcome)
_WIDEST_NAME = 48


class Skip(Exception):
    """tilec may well run the launch, but it cannot be compared."""


@dataclass
class ComparedKernel:
    """The launches of one specialisation whose sizes are alike."""

    name: str
    source: str  #: FILE:LINE.
    signature: str
    grid: tuple[int, ...]  #: Of the first launch, or of the one that was timed.
    launches: int = 0
    checked: int = 0  #: The launches whose results were compared.
    outcome: Outcome = "skipped"
    reason: str = ""  #: For any outcome but "agrees".
    error: float = 0  #: The largest of any element. It is 0 if all were equal.
    triton_seconds: float | None = None  #: For one launch.
    tilec_seconds: float | None = None

    @property
    def ratio(self) -> float | None:
        """Above 1, tilec is faster."""
        if self.triton_seconds and self.tilec_seconds:
            return self.triton_seconds / self.tilec_seconds
        return None

    @property
    def is_problem(self) -> bool:
        return self.outcome in ("differs", "failed", "refused")

    def _record(self, outcome: Outcome, reason: str = "") -> None:
        is_first = outcome == self.outcome and not self.reason
        if is_first or _OUTCOMES.index(outcome) > _OUTCOMES.index(self.outcome):
            self.outcome, self.reason = outcome, reason


def _cells(kernel: ComparedKernel) -> list[str]:
    name = kernel.name
    times = (kernel.triton_seconds, kernel.tilec_seconds)
    is_whole = kernel.checked in (0, kernel.launches)
    return [
        name if len(name) <= _WIDEST_NAME else f"{name[: _WIDEST_NAME - 11]}...{name[-8:]}",
        "x".join(map(str, kernel.grid)),
        kernel.outcome,
        f"{kernel.launches}" if is_whole else f"{kernel.checked} of {kernel.launches}",
        f"{kernel.error:.2g}" if kernel.checked else "",
        *(f"{seconds * 1e6:.1f}" if seconds else "" for seconds in times),
        f"{kernel.ratio:.2f}" if kernel.ratio else "",
    ]


def _aligned(rows: list[list[str]], texts: int) -> list[str]:
    """The first columns hold text, and the others numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{'<' if i < texts else '>'}{width}" for i, width in enumerate(widths)]
    return ["  ".join(map(format, row, formats)).rstrip() for row in rows]


def _total(kernels: list[ComparedKernel]) -> tuple[float, float]:
    """The seconds of all their launches, under Triton and under tilec."""
    return (
        sum(kernel.launches * (kernel.triton_seconds or 0) for kernel in kernels),
        sum(kernel.launches * (kernel.tilec_seconds or 0) for kernel in kernels),
    )


@dataclass
class Comparison:
    """What `comparing_triton` gives. It grows as the program runs, and prints as a table."""

    kernels: list[ComparedKernel] = field(default_factory=list)  #: By their first launch.

    @property
    def problems(self) -> list[ComparedKernel]:
        """The kernels that differ, failed or were refused."""
        return [kernel for kernel in self.kernels if kernel.is_problem]

    @property
    def geometric_mean(self) -> float | None:
        """Of the ratios of the kernels that were timed and are no problem."""
        ratios = [kernel.ratio or 1 for kernel in self._counted()]
        return statistics.geometric_mean(ratios) if ratios else None

    def _counted(self) -> list[ComparedKernel]:
        return [kernel for kernel in self.kernels if kernel.ratio and not kernel.is_problem]

    def _summary(self) -> list[str]:
        outcomes = [kernel.outcome for kernel in self.kernels]
        counts = (f"{name}: {outcomes.count(name)}" for name in _OUTCOMES if name in outcomes)
        lines = [f"kernels: {len(outcomes)}; {'; '.join(counts)}"]
        if counted := self._counted():
            triton, tilec = _total(counted)
            lines.append(
                f"timed: {len(counted)}; geometric mean: {self.geometric_mean:.2f}; their launches "
                f"take {triton * 1e3:.3f} ms under Triton, {tilec * 1e3:.3f} ms under tilec"
            )
        return lines

    def __str__(self) -> str:
        if not self.kernels:
            return "no Triton function was launched"
        kernels = sorted(self.kernels, key=lambda kernel: -_total([kernel])[0])
        heads = ["kernel", "grid", "outcome", "launches", "error", "Triton us", "tilec us", "ratio"]
        reasons = {
            f"{k.name} ({os.path.basename(k.source)}) {k.outcome}: {k.reason}": None
            for k in kernels
            if k.reason
        }
        table = _aligned([heads, *map(_cells, kernels)], texts=3)
        return "\n".join([*table, "", *reasons, *self._summary()])
