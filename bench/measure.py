"""The GPU process: checks the candidates of a case, then times them in turn."""

import functools
import importlib.metadata
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .cases import Case
from .compiler import Compilation
from .messages import Job, Result, Running
from .recipes import (
    ROTATION_BYTES,
    Outputs,
    Prebuilt,
    Run,
    Skipped,
    as_tuple,
    equal_copy,
    inputs_as,
    recipe_for,
    view_copy,
)
from .runtime import Kernel, TilecError

REST_SECONDS = 0.02
COMPILING_PEERS = ("triton", "tilelang", "torch.compile")
# Seconds. A peer may have to compile first.
KERNEL_PATIENCE, PEER_PATIENCE = 15, 180

Report = Callable[[Running], None]
load_kernel = functools.cache(Kernel)
# The first call of each way to run a peer, which later cases may find compiled.
first_call_seconds: dict[tuple[str, str], float] = {}


class Unfit(Exception):
    """A candidate is not timed, but has left the GPU usable."""


def start() -> dict[str, str]:
    if not torch.cuda.is_available():
        raise RuntimeError("PyTorch finds no GPU")
    # Graphs cannot be captured on the default stream.
    torch.cuda.set_stream(torch.cuda.Stream())
    machine = {"gpu": torch.cuda.get_device_name(), "cuda": str(torch.version.cuda)}
    for package in ("torch", "triton", "tilelang"):
        for found in importlib.metadata.distributions(name=package):
            machine.setdefault(package, found.version)
    return machine


def deviation(result: Tensor, expected: Tensor) -> float:
    """The largest error, relative to the element plus the mean magnitude."""
    magnitude = expected.double().abs()
    scale = (magnitude + magnitude.mean()).clamp_min(1e-300)
    return float(((result.double() - expected).abs() / scale).max())


def poison(tensor: Tensor) -> None:
    tensor.fill_(math.nan if tensor.is_floating_point() else 0x55)


@dataclass(frozen=True)
class Replay:
    """One way to run a case, captured and checked."""

    code: str
    variant: str
    graph: torch.cuda.CUDAGraph
    deviation: float
    compile_seconds: float = 0
    run: Run | None = None  # It may own tensors that the graph uses.


class Bench:
    """The buffers of one case."""

    def __init__(self, job: Job, report: Report) -> None:
        self.job, self.recipe = job, recipe_for(job.case)
        self.blame = functools.partial(blame, job.banned, report)
        self.views = job.case.workload.views
        torch.manual_seed(0)
        count = min(math.ceil(ROTATION_BYTES / job.case.bytes), 1024)
        self.sets = [self.recipe.make_views(job.case) for _ in range(count)]
        self.calls = calls_per_replay(job.case, count)
        # The first set's views that are updated in place, and their first contents.
        self.updated = [
            (tensor, tensor.clone())
            for view, tensor in zip(self.views, self.sets[0], strict=True)
            if view.reads and view.writes
        ]
        inputs = inputs_as(torch.float64, job.case, self.sets[0])
        self.expected = as_tuple(
            self.recipe.reference(*inputs, *map(job.case.size, self.recipe.sizes))
        )
        torch.cuda.synchronize()

    def check(self, variant: str, results: Outputs, expected: tuple[Tensor, ...]) -> float:
        written = [view for view in self.views if view.writes][-len(expected) :]
        worst = 0.0
        for view, result, exact in zip(written, as_tuple(results), expected, strict=True):
            error = deviation(result, exact)
            if not error <= (self.recipe.tolerance or view.element.tolerance):
                raise Unfit(f"wrong result from '{variant}': off by {error:.3g}")
            worst = max(worst, error)
        return worst

    def capture(self, code: str, variant: str, run: Run, expected: tuple[Tensor, ...]) -> Replay:
        began = time.perf_counter()
        run(*self.sets[0])  # Compiles and loads, which a capture may not.
        first_call_seconds.setdefault((code, variant), time.perf_counter() - began)
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        try:
            # Counts down, so that the last result is that of the first set.
            for call in range(self.calls - 1, 0, -1):
                run(*self.sets[call % len(self.sets)])
            results = run(*self.sets[0])
        finally:
            graph.capture_end()
        for result in as_tuple(results):
            poison(result)
        for tensor, contents in self.updated:
            tensor.copy_(contents)
        if self.updated:
            results = run(*self.sets[0])  # A replay may update a view more than once.
        else:
            graph.replay()
        return Replay(code, variant, graph, self.check(variant, results, expected), run=run)

    def prepare_tilec(self, compilation: Compilation) -> Replay:
        if compilation.error:
            raise Unfit(compilation.error)
        self.blame(str(compilation.module), PEER_PATIENCE)
        types = tuple(view.element.code for view in self.views)
        kernel = load_kernel(self.job.library, compilation.module, types)
        stream = torch.cuda.current_stream().cuda_stream
        kernel.set_integers(self.recipe.scalars(self.job.case))
        variant = kernel.variant(stream, self.sets[0])

        def run(*tensors: Tensor) -> Outputs:
            kernel.launch(stream, tensors)
            return tuple(t for view, t in zip(self.views, tensors, strict=True) if view.writes)

        code = f"{compilation.module} {variant}"
        self.blame(code, KERNEL_PATIENCE)
        replay = self.capture(code, variant, run, self.expected)
        return replace(replay, compile_seconds=compilation.seconds)

    def prepare_peer(self, name: str) -> Replay:
        code = f"{name} {self.job.case.workload.name}"
        self.blame(code, PEER_PATIENCE)
        peer = self.recipe.peers[name]
        expected = (self.sets[0][0].double(),) if peer is view_copy else self.expected
        if peer is equal_copy:
            expected = (torch.ones(1, dtype=torch.float64, device="cuda"),)
        choices = []
        for label, run in peer(self.job.case).items():
            try:
                replay = self.capture(code, label, run, expected)
            except Exception as error:
                # Triton refuses tiles that this card has no room for.
                if type(error).__name__ != "OutOfResources":
                    raise
                continue
            if isinstance(run, Prebuilt):
                replay = replace(replay, compile_seconds=run.seconds)
            elif name in COMPILING_PEERS:
                replay = replace(replay, compile_seconds=first_call_seconds[code, label])
            choices.append(replay)
        if not choices:
            raise Unfit("none of its configurations fits this GPU")
        if len(choices) == 1:
            return choices[0]
        # Tuned with the same rests, since a hot card favours other tiles.
        times = list(map(statistics.median, time_replays(choices, 3, self.calls, self.blame)))
        return choices[times.index(min(times))]


def blame(banned: dict[str, str], report: Report, code: str, patience: float) -> None:
    """Says what is about to run, unless it has already taken a process down."""
    if code in banned:
        raise Unfit(banned[code])
    report(Running(code, patience))


def time_replays(
    replays: list[Replay],
    rounds: int,
    calls: int,
    announce: Callable[[str, float], None],
    rest: float = REST_SECONDS,
) -> list[list[float]]:
    """For each replay, the seconds of one of its calls in each round."""
    begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    samples: list[list[float]] = [[] for _ in replays]
    for _ in range(rounds):
        for replay, times in zip(replays, samples, strict=True):
            announce(replay.code, KERNEL_PATIENCE)
            time.sleep(rest)
            # The GPU spins while the host queues the rest, so that the
            # events do not count the host's delay.
            torch.cuda._sleep(1_000_000)
            begin.record()
            replay.graph.replay()
            end.record()
            end.synchronize()
            times.append(begin.elapsed_time(end) / 1e3 / calls)
    return samples


def calls_per_replay(case: Case, sets: int) -> int:
    """Whole rotations that last about 2 ms on an H100, within 4 to 256 calls."""
    seconds = max(case.flops / 8e14 / case.workload.peak_factor, case.bytes / 3e12)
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
        except Skipped as reason:
            results[name] = Result(name, skipped=str(reason))
        except (Unfit, TilecError) as error:
            torch.cuda.synchronize()  # Raises if the context is lost.
            results[name] = Result(name, error=str(error))
    samples = time_replays(list(replays.values()), job.rounds, bench.calls, bench.blame)
    for (name, replay), times in zip(replays.items(), samples, strict=True):
        results[name] = Result(
            name,
            replay.variant,
            tuple(times),
            replay.deviation,
            compile_seconds=replay.compile_seconds,
        )
    return [results[name] for name in job.candidates]
