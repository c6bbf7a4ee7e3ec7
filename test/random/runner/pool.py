"""Checks seeds in worker processes, replacing any that a GPU fault spoils or kills."""

import multiprocessing
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait

from generator import generate
from generator.batches import generate_calls
from generator.case import Case
from generator.choices import Choices

from .check import Verdict, check, check_invariance


def case_for(choose: Choices, target: str | None) -> Case:
    """With no target, the case keeps the one that it drew."""
    case = generate(choose)
    return replace(case, target=target or case.target)


def calls_for(seed: int, target: str | None) -> list[Case]:
    return [replace(call, target=target or call.target) for call in generate_calls(Choices(seed))]


def judge_seed(device: str, target: str | None, invariance: str | None, seed: int) -> Verdict:
    if invariance:
        return check_invariance(calls_for(seed, target), device, seed, invariance == "asked")
    return check(case_for(Choices(seed), target), device, seed)


def _work(connection: Connection, judge: Callable[[int], Verdict]) -> None:
    while (seed := connection.recv()) is not None:
        connection.send(judge(seed))


def check_seeds(
    seeds: Iterator[int], judge: Callable[[int], Verdict], jobs: int
) -> Iterator[Verdict]:
    busy: dict[Connection, int] = {}

    def assign(worker: Connection | None) -> None:
        seed = next(seeds, None)
        if not worker and seed is not None:
            worker, theirs = multiprocessing.Pipe()
            multiprocessing.Process(target=_work, args=(theirs, judge), daemon=True).start()
            theirs.close()
        if worker:
            worker.send(seed)
            busy.update({} if seed is None else {worker: seed})

    for _ in range(jobs):
        assign(None)
    while busy:
        ready = wait(list(busy))
        for worker in [w for w in busy if w in ready]:
            seed = busy.pop(worker)
            try:
                verdict = worker.recv()
            except EOFError:
                verdict = Verdict(seed, "the worker hung or died", spoils_process=True)
            if verdict.spoils_process:
                with suppress(OSError):
                    worker.send(None)
            assign(None if verdict.spoils_process else worker)
            yield verdict
