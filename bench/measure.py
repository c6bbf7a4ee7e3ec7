"""The GPU process: checks the candidates of a case, then times them in turn."""

import functools
import importlib.metadata
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .cases import Case
from .compiler import Compilation
from .messages import Job, Result, Running
from .peers import COPY, PEERS, Run, reference
from .runtime import Kernel, TilecError

ROTATION_BYTES = 250e6  # Five times an H100's L2.
REST_SECONDS = 0.02
TOLERANCE = 2**-6  # Four times bf16's worst rounding.
# Seconds. A peer may have to compile first.
KERNEL_PATIENCE, PEER_PATIENCE = 15, 180

Report = Callable[[Running], None]
load_kernel = functools.cache(Kernel)


class Unfit(Exception):
    """A candidate is not timed, but has left the GPU usable."""


def start() -> dict[str, str]:
    if not torch.cuda.is_available():
        raise RuntimeError("PyTorch finds no GPU")
    # Graphs cannot be captured on the default stream.
    torch.cuda.set_stream(torch.cuda.Stream())
    machine = {"gpu": torch.cuda.get_device_name(), "cuda": str(torch.version.cuda)}
    for package in ("torch", "triton"):
        for found in importlib.metadata.distributions(name=package):
            machine.setdefault(package, found.version)
    return machine


def deviation(result: Tensor, expected: Tensor) -> float:
    """The largest error, relative to the element plus the mean magnitude."""
    magnitude = expected.abs()
    return float(((result - expected).abs() / (magnitude + magnitude.mean())).max())


@dataclass(frozen=True)
class Replay:
    """One way to run a case, captured and checked."""

    code: str
    variant: str
    graph: torch.cuda.CUDAGraph
    deviation: float


class Bench:
    """The buffers of one case."""

    def __init__(self, job: Job, report: Report) -> None:
        self.job, self.report = job, report
        torch.manual_seed(0)
        self.sets = [
            [torch.randn(s, dtype=torch.bfloat16, device="cuda") for s in job.case.shapes]
            for _ in range(min(math.ceil(ROTATION_BYTES / job.case.bytes), 1024))
        ]
        self.calls = calls_per_replay(job.case, len(self.sets))
        self.expected = reference(job.case, self.sets[0])
        torch.cuda.synchronize()

    def blame(self, code: str, patience: float) -> None:
        if code in self.job.banned:
            raise Unfit(self.job.banned[code])
        self.report(Running(code, patience))

    def capture(self, code: str, variant: str, run: Run, expected: Tensor) -> Replay:
        run(*self.sets[0])  # Compiles and loads, which a capture may not.
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        try:
            # Counts down, so that the last result is that of the first set.
            for call in range(self.calls - 1, 0, -1):
                run(*self.sets[call % len(self.sets)])
            result = run(*self.sets[0])
        finally:
            graph.capture_end()
        result.fill_(math.nan)
        graph.replay()
        error = deviation(result, expected)
        if not error <= TOLERANCE:
            raise Unfit(f"wrong result from '{variant}': off by {error:.3g}")
        return Replay(code, variant, graph, error)

    def prepare_tilec(self, compilation: Compilation) -> Replay:
        if compilation.error:
            raise Unfit(compilation.error)
        self.blame(str(compilation.module), PEER_PATIENCE)
        kernel = load_kernel(self.job.library, compilation.module)
        stream = torch.cuda.current_stream().cuda_stream
        variant = kernel.variant(stream, self.sets[0])

        def run(*views: Tensor) -> Tensor:
            kernel.launch(stream, views)
            return views[-1]

        code = f"{compilation.module} {variant}"
        self.blame(code, KERNEL_PATIENCE)
        return self.capture(code, variant, run, self.expected)

    def prepare_peer(self, name: str) -> Replay:
        case = self.job.case
        code = f"{name} {case.workload.name}"
        self.blame(code, PEER_PATIENCE)
        peer = PEERS[case.workload.name][name]
        expected = self.sets[0][0].double() if peer is COPY else self.expected
        choices = []
        for label, run in peer(case).items():
            try:
                choices.append(self.capture(code, label, run, expected))
            except Exception as error:
                # Triton refuses tiles that this card has no room for.
                if type(error).__name__ != "OutOfResources":
                    raise
        if not choices:
            raise Unfit("none of its configurations fits this GPU")
        if len(choices) == 1:
            return choices[0]
        # Tuned with the same rests, since a hot card favours other tiles.
        times = list(map(statistics.median, self.time(choices, rounds=3)))
        return choices[times.index(min(times))]

    def time(self, replays: list[Replay], rounds: int) -> list[list[float]]:
        begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        samples: list[list[float]] = [[] for _ in replays]
        for _ in range(rounds):
            for replay, times in zip(replays, samples, strict=True):
                self.blame(replay.code, KERNEL_PATIENCE)
                time.sleep(REST_SECONDS)
                # The GPU spins while the host queues the rest, so that the
                # events do not count the host's delay.
                torch.cuda._sleep(1_000_000)
                begin.record()
                replay.graph.replay()
                end.record()
                end.synchronize()
                times.append(begin.elapsed_time(end) / 1e3 / self.calls)
        return samples


def calls_per_replay(case: Case, sets: int) -> int:
    """Whole rotations that last about 2 ms on an H100, within 4 to 256 calls."""
    seconds = max(case.flops / 8e14, case.bytes / 3e12)
    return sets * math.ceil(min(max(2e-3 / seconds, 4), 256) / sets)


def measure(job: Job, report: Report) -> list[Result]:
    bench = Bench(job, report)
    results: dict[str, Result] = {}
    replays: dict[str, Replay] = {}
    # Peers go first: a kernel that writes out of bounds could spoil the inputs.
    for name in (*job.peers, *job.modules):
        try:
            replays[name] = (
                bench.prepare_tilec(job.modules[name])
                if name in job.modules
                else bench.prepare_peer(name)
            )
        except (Unfit, TilecError) as error:
            torch.cuda.synchronize()  # Raises if the context is lost.
            results[name] = Result(name, error=str(error))
    samples = bench.time(list(replays.values()), job.rounds)
    for (name, replay), times in zip(replays.items(), samples, strict=True):
        results[name] = Result(name, replay.variant, tuple(times), replay.deviation)
    return [results[name] for name in (*job.modules, *job.peers)]
