"""Times the kernels of test/triton under tilec and under Triton, from the same source."""

import importlib
import sys
from dataclasses import dataclass
from types import ModuleType

from ..workload import ROOT

sys.path += [str(ROOT / "test" / "triton"), str(ROOT / "python")]
SIZE = "large"
Switches = dict[str, str]


@dataclass(frozen=True)
class Contest:
    """One case to measure. The answer is a list of Results."""

    name: str
    ours: dict[str, Switches]  # By the name of the tilec candidate.
    rounds: int
    banned: dict[str, str]

    @property
    def candidates(self) -> tuple[str, ...]:
        return (*self.ours, "triton")


def suite(module: str) -> ModuleType:
    """A module of the suite, which needs Triton and has no types."""
    importlib.import_module("suite.kernels")
    return importlib.import_module(f"suite.{module}")
