"""A program's process: runs it in `tilec.comparing_triton()`."""

import gc
import time
from dataclasses import dataclass, field
from typing import Any

import torch
import torch._inductor.config
from triton.runtime.autotuner import Autotuner

import tilec

from ..measure import Report
from ..messages import Result, Running
from .programs import PROGRAMS

prune_configs = Autotuner.prune_configs


@dataclass(frozen=True)
class Task:
    """One run of a program. The answer lists its kernels, and a Result for any exception."""

    name: str
    tokens: int
    configs: int  # The most that an autotuner tries, or 0 for all.
    switches: dict[str, str]
    rounds: int
    deadline: float  # By time.time().
    banned: dict[str, str] = field(default_factory=dict)

    @property
    def candidates(self) -> tuple[str, ...]:
        return (self.name,)


@dataclass(frozen=True)
class Compared(Result):
    kernel: tilec.ComparedKernel | None = None


def evenly(items: list[Any], most: int) -> list[Any]:
    """The middles of that many equal parts, or with 0, all."""
    count = min(most or len(items), len(items))
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]


def limit_tuning(configs: int) -> None:
    Autotuner.prune_configs = lambda *args: evenly(list(prune_configs(*args)), configs)
    if configs == 1:  # Nothing need be timed, and Inductor takes what its heuristics prefer.
        Autotuner._bench = lambda *_, **__: [0.0] * 3
        torch._inductor.config.triton.autotune_pointwise = False
        torch._inductor.config.dynamic_scale_rblock = False


def measure(task: Task, report: Report) -> list[Result]:
    if (patience := task.deadline - time.time()) <= 0:
        return [Result(task.name, error="no time was left")]
    report(Running("", patience))
    limit_tuning(task.configs)
    results = []
    torch.manual_seed(0)
    with tilec.comparing_triton(rounds=task.rounds, switches=task.switches) as comparison:
        try:
            with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
                PROGRAMS[task.name](task.tokens)
        except Exception as error:
            results.append(Result(task.name, error=f"{type(error).__name__}: {error}"))
    gc.collect()
    torch.cuda.empty_cache()  # The other programs need the memory. It raises if the GPU is lost.
    return results + [Compared(task.name, kernel=kernel) for kernel in comparison.kernels]
