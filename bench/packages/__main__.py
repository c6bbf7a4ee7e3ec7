"""python3 -m bench.packages: the command line."""

import argparse
import json
import os
import re
import sys
import time
from dataclasses import replace
from pathlib import Path

from ..messages import Result
from ..options import switch
from ..report import Row
from ..supervisor import GpuError
from ..turns import Turns
from ..workload import ROOT
from .measure import Compared, Task
from .programs import PROGRAMS
from .report import rows_of, summary

MOST_AT_ONCE = 8


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python3 -m bench.packages",
        description="Time the Triton kernels of public packages under tilec and Triton.",
    )
    add = parser.add_argument
    add("--only", default="", metavar="PATTERN", help="keep programs that this regex is found in")
    add("--list", action="store_true", help="print the programs and stop")
    add("--tokens", type=int, default=8192, help="in a batch (default: %(default)s)")
    add("--configs", type=int, default=0, help="the most that an autotuner tries (default: all)")
    add("--switch", action="append", default=[], type=switch, metavar="NAME=VALUE")
    add("--rounds", type=int, default=9, help="(default: %(default)s)")
    add("--patience", type=float, default=1800, metavar="SECONDS", help="for a program's run")
    add("--json", type=Path, default=ROOT / "build" / "bench" / "packages.json", metavar="FILE")
    return parser


def has_kernels(results: list[Result]) -> bool:
    return any(isinstance(result, Compared) for result in results)


def compare_group(turns: Turns, tasks: dict[str, Task], options: argparse.Namespace) -> list[Row]:
    """Each program runs twice: beside the others, which compiles it, and then alone."""
    rows = []
    for name, results in turns.compile(tasks).items():
        # With no kernel to show, its process died or ran out of time, and would again.
        if has_kernels(results):
            deadline = time.time() + options.patience
            again = turns.run(name, replace(tasks[name], rounds=options.rounds, deadline=deadline))
            results = again if has_kernels(again) else results + again
        rows += rows_of(results)
    return rows


def compare(names: list[str], options: argparse.Namespace) -> list[Row]:
    """A few programs at a time, since each one's process holds memory on the GPU."""
    began, size = time.time(), min(len(os.sched_getaffinity(0)), MOST_AT_ONCE)
    rows: list[Row] = []
    settings = options.tokens, options.configs, dict(options.switch)
    for first in range(0, len(names), size):
        group = names[first : first + size]
        tasks = {name: Task(name, *settings, 0, time.time() + options.patience) for name in group}
        with Turns(group, "bench.packages.measure") as turns:
            rows += compare_group(turns, tasks, options)
        data = {"version": 1, "machine": turns.machine, "kernels": rows}
        options.json.write_text(json.dumps(data) + "\n")
    print(summary(rows))
    print(
        f"{len(names)} programs in {time.time() - began:.0f} s", *turns.machine.values(), sep="; "
    )
    return rows


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    try:
        if not (names := list(filter(re.compile(options.only).search, PROGRAMS))):
            raise ValueError("no program is selected; --list shows them")
        if options.tokens < 64 or options.rounds < 1 or options.configs < 0:
            raise ValueError("--tokens must be at least 64, --rounds 1 and --configs 0")
        if options.list:
            print(*names, sep="\n")
            return 0
        options.json.parent.mkdir(parents=True, exist_ok=True)
    except (ValueError, OSError, re.error) as error:
        parser.error(str(error))
    try:
        return int(any(row["is_problem"] for row in compare(names, options)))
    except GpuError as error:
        print(f"error: cannot time kernels: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
