"""Compares random kernels with the interpreter. See docs/internals/testing.md."""

import argparse
import functools
import itertools
import math
import pickle
import sys
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from generator.case import Case
from generator.choices import Choices
from runner.check import DEVICES, check
from runner.command import BUILD, keep
from runner.pool import calls_for, case_for, check_seeds, judge_seed
from runner.shrink import shrink


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python3 test/random", description=__doc__)
    parser.add_argument("--device", choices=DEVICES, default="sim")
    parser.add_argument("--target", help="for every kernel; otherwise each draws its own")
    parser.add_argument("--seed", type=int, default=0, help="the first kernel's")
    parser.add_argument("--count", type=int, default=100, help="of kernels")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start none after this")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--invariance",
        choices=["asked", "control"],
        help="compare a row's bits between batches, with --batch-invariant or without",
    )
    parser.add_argument("--shrink", type=int, metavar="SEED", help="shrink this failing kernel")
    parser.add_argument("--show", type=int, metavar="SEED", help="print and keep this kernel")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="check this kept case.pickle")
    parser.add_argument(
        "--keep", type=Path, default=BUILD / "random", help="where kernels are kept"
    )
    return parser.parse_args()


def show(case: Case, seed: int, options: argparse.Namespace) -> None:
    folder = options.keep / str(seed)
    keep(case, folder, options.device, seed)
    print(f"{case.source}# {' '.join(case.defines + case.compiler_flags)}; to run: {folder}/run")


def shrink_seed(seed: int, options: argparse.Namespace) -> int:
    device = "cpu" if options.device == "cpu" else "sim"
    kind = check(case_for(Choices(seed), options.target), device, seed).failure
    if not kind:
        sys.exit(f"kernel {seed} does not fail on {device}, so it cannot be shrunk")

    def aimed(case: Case) -> Case:
        return replace(case, target=options.target or case.target)

    def fails(case: Case) -> bool:
        return check(aimed(case), device, seed).failure == kind

    case = aimed(shrink(seed, fails, options.seconds))
    show(case, seed, options)
    print(check(case, device, seed).detail)
    return 1


def campaign(options: argparse.Namespace) -> int:
    start = time.monotonic()
    seeds = itertools.takewhile(
        lambda _: time.monotonic() - start < options.seconds,
        range(options.seed, options.seed + options.count),
    )
    tally, features = Counter[str](), Counter[str]()
    failures: dict[str, list[int]] = defaultdict(list)
    judge = functools.partial(judge_seed, options.device, options.target, options.invariance)
    for verdict in check_seeds(seeds, judge, options.jobs):
        features.update(verdict.features)
        if verdict.failure:
            failures[verdict.failure].append(verdict.seed)
            print(f"kernel {verdict.seed}: {verdict.detail or verdict.failure}", flush=True)
        refused = verdict.refusal and f"refused: {verdict.refusal}"
        tally["failed" if verdict.failure else refused or "agreed"] += 1

    print(f"{tally.total()} kernels on {options.device} in {time.monotonic() - start:.0f} s")
    for name, count in sorted(tally.items()):
        print(f"{count:7} {name}")
    print("Of those that agreed:", ", ".join(f"{f} {n}" for f, n in sorted(features.items())))
    for kind, failed in failures.items():
        print(f"{kind}: {' '.join(map(str, failed))}")
    return 1 if failures else 0


def main() -> int:
    options = parse_arguments()
    if options.replay:
        verdict = check(pickle.loads(options.replay.read_bytes()), options.device, options.seed)
        print(verdict.detail or verdict.refusal or "agreed")
        return 1 if verdict.failure else 0
    if options.show is not None and options.invariance:
        for i, call in enumerate(calls_for(options.show, options.target)):
            keep(call, options.keep / f"{options.show}-{i}", options.device, options.show)
        print(f"{call.source}# to run: {options.keep}/{options.show}-*/run")
        return 0
    if options.show is not None:
        show(case_for(Choices(options.show), options.target), options.show, options)
        return 0
    return campaign(options) if options.shrink is None else shrink_seed(options.shrink, options)


if __name__ == "__main__":
    sys.exit(main())
