"""Checks seeds in worker processes, replacing any that a GPU fault spoils or kills."""

import multiprocessing
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait

from generator import generate
from generator.case import Case
from generator.choices import Choices

from .check import Verdict, check


def case_for(choose: Choices, target: str | None) -> Case:
    """With no target, the case keeps the one that it drew."""
    case = generate(choose)
    return replace(case, target=target or case.target)


def _work(connection: Connection, device: str, target: str | None) -> None:
    while (seed := connection.recv()) is not None:
        connection.send(check(case_for(Choices(seed), target), device, seed))


def check_seeds(
    seeds: Iterator[int], device: str, target: str | None, jobs: int
) -> Iterator[Verdict]:
    busy: dict[Connection, int] = {}

    def assign(worker: Connection | None) -> None:
        seed = next(seeds, None)
        if not worker and seed is not None:
            worker, theirs = multiprocessing.Pipe()
            multiprocessing.Process(
                target=_work, args=(theirs, device, target), daemon=True
            ).start()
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
