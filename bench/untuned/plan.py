"""What a run measures: its cases, and the candidates of each."""

import functools
from dataclasses import dataclass, field

from .case import EXPERIMENT, Build, Case, Data, Jit, Run, Tile
from .families.groups import SWEEPS, groups

COPY = f"{EXPERIMENT}copy"


@dataclass(frozen=True)
class Plan:
    build: Build = Build()
    seed: int = 0
    shapes: int = 60  # In each sweep.
    is_small: bool = False
    only_first: bool = False
    peers: str = "all"  # Or "quick", or "none".
    rounds: int = 5
    rest: float = 0.02  # Seconds before each sample.
    patience: float = 120  # Seconds for a family to compile.

    def families(self) -> dict[str, str]:
        """The group of each."""
        return {name: g for g, found in groups(self.seed, self.shapes).items() for name in found}

    def is_sweep(self, family: str) -> bool:
        return self.families()[family] == SWEEPS

    def ours(self, case: Case) -> dict[str, Tile | Jit]:
        return dict(list(case.ours.items())[: 1 if self.only_first else None])

    def peers_of(self, case: Case) -> dict[str, Run]:
        if self.peers == "none" or self.build.device != "gpu":
            return {}
        peers = case.peers | (case.slow_peers if self.peers == "all" else {})
        if self.only_first:
            return {name: run for name, run in peers.items() if not name.startswith(EXPERIMENT)}
        return peers | ({COPY: copy} if case.beside_copy else {})


def copy(data: Data) -> None:
    data.copy_target.copy_(data.copy_source)


@functools.cache
def cases_of(plan: Plan, name: str) -> list[Case]:
    family = groups(plan.seed, plan.shapes)[plan.families()[name]][name]
    return [family.case(*size) for size in (family.small if plan.is_small else family.full)]


@dataclass(frozen=True)
class Task:
    """One case to measure, or with no index, a family to compile. The answer lists Results."""

    plan: Plan
    family: str
    index: int | None = None
    banned: dict[str, str] = field(default_factory=dict)

    @property
    def case(self) -> Case:
        return cases_of(self.plan, self.family)[self.index or 0]

    @property
    def name(self) -> str:
        return self.family if self.index is None else f"{self.family} {self.case.size}"

    @property
    def candidates(self) -> tuple[str, ...]:
        return (*self.plan.ours(self.case), *self.plan.peers_of(self.case))
