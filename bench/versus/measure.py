"""The GPU process: checks each candidate against Triton's result, then times them in turn."""

import functools
import math
import statistics
from collections.abc import Callable
from typing import Any

import torch
import triton

import tilec

from ..measure import KERNEL_PATIENCE, Replay, Report, Unfit, blame, time_replays
from ..messages import Result
from ..recipes import ROTATION_BYTES
from . import SIZE, Contest, suite

REPLAY_SECONDS = 2e-3
Compiler = Callable[[Any], Any]  # Gives what stands for a kernel in `kernel[grid](...)`.

# For the descriptors that Triton's kernels make.
triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))


def run(program: list[Any], compiler: Compiler) -> None:
    for launch in program:
        launch.under(compiler)


class Bench:
    """The buffers of one case, and Triton's result."""

    def __init__(self, contest: Contest, report: Report) -> None:
        self.case = suite("cases").CASES[contest.name]
        self.name = contest.name
        self.blame = functools.partial(blame, contest.banned, report)
        self.expected, programs = self.make()
        begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self.blame(f"triton {self.name}", KERNEL_PATIENCE)
        run(programs[0], lambda kernel: kernel)

        count = math.ceil(ROTATION_BYTES / sum(t.nbytes for t in self.expected.made))
        self.makers, self.sets = zip(*(self.make() for _ in range(count)), strict=True)
        torch.cuda._sleep(1_000_000)
        begin.record()
        run(self.sets[0][0], lambda kernel: kernel)
        end.record()
        end.synchronize()
        self.calls = count * math.ceil(REPLAY_SECONDS * 1e3 / begin.elapsed_time(end) / count)

    def make(self) -> tuple[Any, list[list[Any]]]:
        """A set of tensors, always with the same numbers, and a program for each configuration."""
        maker = suite("tensors").GpuMaker()
        return maker, self.case.programs(maker, SIZE)

    def check(self, choice: int, compiler: Compiler) -> None:
        maker, programs = self.make()
        run(programs[choice], compiler)
        if fault := self.case.difference(maker, self.expected):
            raise Unfit(f"wrong result: {fault}")

    def capture(self, code: str, variant: str, call: Callable[[int], object]) -> Replay:
        """`call` takes the number of a set."""
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        try:
            for i in range(self.calls):
                call(i % len(self.sets))
        finally:
            graph.capture_end()
        return Replay(code, variant, graph, 0)

    def prepare(self, name: str, compiler: Compiler) -> Replay:
        """The fastest of the configurations, as an autotuner would find it."""
        code = f"{name} {self.name}"

        def prepare_choice(choice: int) -> Replay:
            self.blame(code, KERNEL_PATIENCE)
            self.check(choice, compiler)
            return self.capture(code, str(choice), lambda i: run(self.sets[i][choice], compiler))

        replays = list(map(prepare_choice, range(len(self.sets[0]))))
        if len(replays) == 1:
            return replays[0]
        times = list(map(statistics.median, time_replays(replays, 3, self.calls, self.blame)))
        return replays[times.index(min(times))]

    def prepare_cublas(self) -> Replay:
        def multiply(i: int) -> None:
            a, b, c = self.makers[i].made
            torch.matmul(a, b.T if self.name == "matmul_transposed" else b, out=c)

        multiply(0)
        if fault := self.case.difference(self.makers[0], self.expected):
            raise Unfit(f"cuBLAS and Triton differ: {fault}")
        return self.capture("cublas", "", multiply)


def measure(contest: Contest, report: Report) -> list[Result]:
    bench = Bench(contest, report)
    makers = {"triton": functools.partial(bench.prepare, "triton", lambda kernel: kernel)}
    if contest.name in ("matmul", "matmul_transposed"):
        makers["cublas"] = functools.partial(bench.prepare_cublas)
    for name, switches in contest.ours.items():
        compiler = functools.cache(functools.partial(tilec.from_triton, switches=switches))
        makers[name] = functools.partial(bench.prepare, name, compiler)
    replays, results = {}, []
    for name, prepare in makers.items():
        try:
            replays[name] = prepare()
        except (Unfit, tilec.Error) as error:
            torch.cuda.synchronize()  # Raises if the context is lost.
            results.append(Result(name, error=str(error)))
    samples = time_replays(list(replays.values()), contest.rounds, bench.calls, bench.blame)
    return results + [
        Result(name, replay.variant, tuple(times))
        for (name, replay), times in zip(replays.items(), samples, strict=True)
    ]
