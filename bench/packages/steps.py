"""python3 -m bench.packages.steps: whole training steps under torch.compile, with each compiler."""

import argparse
import contextlib
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

import tilec

from ..measure import Report
from ..messages import Result, Running
from ..supervisor import GpuError
from ..turns import Turns
from .programs.inductor import programs

MODELS = ("llama", "gpt2", "bert")
COMPILERS: dict[str, Callable[[], contextlib.AbstractContextManager[None]]] = {
    "Triton": contextlib.nullcontext,
    "tilec": tilec.replacing_triton,
}
STEPS_IN_A_ROUND, PATIENCE = 5, 1800
TOLERANCE = 2**-6  # Two roundings to bf16.


@dataclass(frozen=True)
class Task:
    """One model. The answer has a Result for each compiler."""

    name: str
    tokens: int
    rounds: int
    candidates: tuple[str, ...] = tuple(COMPILERS)
    banned: dict[str, str] = field(default_factory=dict)


class Step:
    """The forward and backward passes of a model, on one batch."""

    def __init__(self, name: str, tokens: int) -> None:
        program = programs()[name]
        with torch.device("cuda"):
            self._model = program.model()
            self._inputs, self._labels = program.inputs(2 * tokens)

    def run(self, compiler: str) -> Tensor:
        self._model.zero_grad()
        with COMPILERS[compiler]():
            loss: Tensor = self._model(self._inputs, labels=self._labels).loss
            loss.backward()
        return loss.detach()

    def results(self, compiler: str) -> list[Tensor]:
        """The loss and all the gradients, with the same dropout each time."""
        torch.manual_seed(0)
        loss = self.run(compiler)
        gradients = [p.grad.flatten() for p in self._model.parameters() if p.grad is not None]
        return [loss.float(), torch.cat(gradients).float()]

    def seconds(self, compiler: str) -> float:
        """By the host's clock, so that the cost of launching counts."""
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(STEPS_IN_A_ROUND):
            self.run(compiler)
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / STEPS_IN_A_ROUND


def compare(step: Step, rounds: int) -> list[Result]:
    step.run("Triton")  # Inductor tunes its kernels.
    pairs = zip(step.results("tilec"), step.results("Triton"), strict=True)
    errors = torch.stack([(ours - theirs).norm() / theirs.norm() for ours, theirs in pairs])
    times = [{compiler: step.seconds(compiler) for compiler in COMPILERS} for _ in range(rounds)]
    return [
        Result(compiler, samples=tuple(t[compiler] for t in times), deviation=float(errors.max()))
        for compiler in COMPILERS
    ]


def measure(task: Task, report: Report) -> list[Result]:
    report(Running("", PATIENCE))
    warnings.simplefilter("error", tilec.CompileWarning)  # No kernel may be left to Triton.
    return compare(Step(task.name, task.tokens), task.rounds)


def cells(results: list[Result]) -> tuple[str, bool]:
    """The rest of a model's row, and whether the compilers agree."""
    theirs, ours = results
    if ours.error:
        return ours.error, False
    before, after = (1e3 * statistics.median(r.samples) for r in (theirs, ours))
    text = f"{before:.2f} | {after:.2f} | {before / after:.2f} | {ours.deviation:.1e}"
    return text, ours.deviation <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser("python3 -m bench.packages.steps", description=__doc__)
    add = parser.add_argument
    add("--model", action="append", choices=programs(), help=f"(default: {', '.join(MODELS)})")
    add("--tokens", type=int, default=4096, help="in a batch (default: %(default)s)")
    add("--rounds", type=int, default=9, help="(default: %(default)s)")
    options = parser.parse_args()
    if options.tokens < 64 or options.rounds < 1:
        parser.error("--tokens must be at least 64, and --rounds 1")
    tasks = {name: Task(name, options.tokens, 0) for name in options.model or MODELS}
    all_agree = True
    try:
        with Turns(list(tasks), "bench.packages.steps") as turns:
            turns.compile(tasks)
            print("| Model | Triton, ms | tilec, ms | Ratio | Difference |\n|---|---|---|---|---|")
            for name, task in tasks.items():
                text, agrees = cells(turns.run(name, replace(task, rounds=options.rounds)))
                print(f"| {name} | {text} |", flush=True)
                all_agree &= agrees
    except GpuError as error:
        print(f"error: cannot time the models: {error}", file=sys.stderr)
        return 1
    print(*turns.machine.values(), sep="; ")
    return int(not all_agree)


if __name__ == "__main__":
    sys.exit(main())
