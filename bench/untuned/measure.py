"""A family's process: compiles while the others do, then checks and times a case when asked."""

import contextlib
import functools
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import torch

from ..measure import KERNEL_PATIENCE, Replay, Report, Unfit, blame, time_replays
from ..messages import Result, Running
from ..recipes import ROTATION_BYTES
from .case import Case, Data, Run
from .families.common import normal, poisoned
from .plan import COPY, Task, cases_of

REPLAY_SECONDS, MOST_CALLS = 2e-3, 256


def fresh(case: Case) -> Data:
    """Always the same numbers, since a candidate may work in place."""
    torch.manual_seed(0)
    return case.make()


def deviation(results: Any, expected: Any) -> float:
    """The largest error, relative to the element plus a root mean square.

    That is the row's or the whole array's, whichever is larger.
    """
    worst = 0.0
    lists = (x if isinstance(x, list) else [x] for x in (results, expected))
    for result, exact in zip(*lists, strict=True):
        exact = torch.atleast_1d(exact.float())
        squares = exact.square().mean(-1, keepdim=True)
        scale = exact.abs() + squares.clamp(min=squares.mean()).sqrt()
        errors = (result.reshape(exact.shape).float() - exact).abs() / scale
        worst = max(worst, float(errors.nan_to_num(math.inf, math.inf).max()))
    return worst


def compile_family(task: Task) -> None:
    """Runs none of tilec's code, which might take the process down. Errors are met again later."""
    plan, cases = task.plan, cases_of(task.plan, task.family)
    for case in cases[:1] if plan.is_sweep(task.family) else cases:
        data = fresh(case)
        with ThreadPoolExecutor() as pool:
            for candidate in plan.ours(case).values():
                pool.submit(candidate.compile, plan.build, data)
            for run in () if case.peers_tune else plan.peers_of(case).values():
                with contextlib.suppress(Exception):
                    run(data)


def capture(code: str, run: Run, sets: list[Data]) -> tuple[Replay, int]:
    """A graph of whole rotations, and the number of its calls."""
    begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(1_000_000)
    begin.record()
    run(sets[0])
    end.record()
    end.synchronize()
    wanted = min(REPLAY_SECONDS * 1e3 / begin.elapsed_time(end), MOST_CALLS)
    calls = len(sets) * math.ceil(wanted / len(sets))
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        for call in range(calls):
            run(sets[call % len(sets)])
    finally:
        graph.capture_end()
    graph.replay()  # The first replay uploads the graph.
    torch.cuda.synchronize()
    return Replay(code, "", graph, 0), calls


def rotation(task: Task) -> list[Data]:
    case = task.case
    count = min(max(2, math.ceil(ROTATION_BYTES / case.bytes)), MOST_CALLS)
    sets = [case.make() for _ in range(count)]
    for data in sets if COPY in task.candidates else ():
        length = int(case.bytes) // 4
        data.copy_source, data.copy_target = normal(length), poisoned(length)
    return sets


def measure_case(task: Task, report: Report) -> list[Result]:
    plan, case, on_gpu = task.plan, task.case, task.plan.build.device == "gpu"
    announce = functools.partial(blame, task.banned, report)
    patience = KERNEL_PATIENCE if on_gpu else plan.patience
    # Peers go first: a kernel that writes out of bounds could spoil the inputs.
    runs = plan.peers_of(case)
    runs |= {name: functools.partial(c.run, plan.build) for name, c in plan.ours(case).items()}
    report(Running("", plan.patience))
    expected, sets = case.reference(fresh(case)), rotation(task) if on_gpu else []
    results, graphs = {}, {}
    for name, run in runs.items():
        try:
            announce(name, plan.patience if name in case.slow_peers else patience)
            got = None if name == COPY else run(fresh(case))
            error = 0 if got is None else deviation(got, expected)
            if error > case.tolerance:
                raise Unfit(f"wrong result: off by {error:.3g}")
            if on_gpu:
                graphs[name] = capture(name, run, sets)
            results[name] = Result(name, deviation=error)
        except Exception as fault:
            if on_gpu:
                torch.cuda.synchronize()  # Raises if the context is lost.
            results[name] = Result(name, error=str(fault) or repr(fault))
    if graphs:
        replays = [replay for replay, _ in graphs.values()]
        samples = time_replays(replays, plan.rounds, 1, announce, plan.rest)
        for (name, (_, calls)), times in zip(graphs.items(), samples, strict=True):
            results[name] = replace(results[name], samples=tuple(t / calls for t in times))
    return [results[name] for name in task.candidates]


def measure(task: Task, report: Report) -> list[Result]:
    on_gpu, results = task.plan.build.device == "gpu", []
    if on_gpu:
        torch.set_default_device("cuda")
    if task.index is not None:
        results = measure_case(task, report)
    elif on_gpu:
        report(Running("", task.plan.patience))
        compile_family(task)
    torch.cuda.empty_cache()  # The other families need the memory.
    return results
