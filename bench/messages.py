"""What the supervisor and the GPU process tell each other."""

from dataclasses import dataclass
from pathlib import Path

from .cases import Case
from .compiler import Compilation


@dataclass(frozen=True)
class Job:
    """One case to measure. The answer is a list of Results."""

    case: Case
    modules: dict[str, Compilation]  # By the name of the tilec candidate.
    peers: tuple[str, ...]
    library: Path
    rounds: int
    banned: dict[str, str]  # Code that took a process down, and how.

    @property
    def name(self) -> str:
        return self.case.name

    @property
    def candidates(self) -> tuple[str, ...]:
        return (*self.modules, *self.peers)


@dataclass(frozen=True)
class Result:
    candidate: str
    variant: str = ""
    samples: tuple[float, ...] = ()  # Seconds for one call, from each round.
    deviation: float = 0  # From the reference; see measure.deviation.
    error: str = ""
    skipped: str = ""  # Why a peer did not run.
    compile_seconds: float = 0  # 0 for a library that comes compiled.


@dataclass(frozen=True)
class Ready:
    """The first message: the card, and the versions of the peers."""

    machine: dict[str, str]


@dataclass(frozen=True)
class Running:
    """Says which code is to blame if no other message follows in time."""

    code: str  # Empty for the benchmark's own.
    patience: float  # Seconds.


@dataclass(frozen=True)
class Crashed:
    cause: str
