"""python3 -m bench.untuned: the command line."""

import argparse
import json
import math
import re
import sys
import time
from dataclasses import asdict
from pathlib import Path

from ..options import switch
from ..report import Row
from ..supervisor import GpuError
from ..turns import Turns
from ..workload import ROOT
from .case import Build
from .plan import Plan, Task, cases_of
from .report import add_gain, details, failure_lines, failures, row_of, table


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python3 -m bench.untuned",
        description="Time kernels as first written, and random shapes, beside the best peer.",
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="FAMILY", help="families or groups (default: workloads)")
    add("--only", default="", metavar="PATTERN", help="keep cases that this regex is found in")
    add("--list", action="store_true", help="print the cases and stop")
    add("--first", action="store_true", help="time only the kernel as first written")
    add("--peers", choices=["all", "quick", "none"], default="all", help="quick: no torch.compile")
    add("--switch", action="append", default=[], type=switch, metavar="NAME=VALUE")
    add("--target", default=Build.target, help="(default: %(default)s)")
    add("--device", choices=["gpu", "interpreter", "sim"], default="gpu", help="only gpu is timed")
    add("--seed", type=int, default=Plan.seed, help="of the sweeps (default: %(default)s)")
    add("--shapes", type=int, default=Plan.shapes, help="in each sweep (default: %(default)s)")
    add("--rounds", type=int, default=Plan.rounds, help="(default: %(default)s)")
    add("--rest", type=float, default=Plan.rest, metavar="SECONDS", help="before each sample")
    add("--patience", type=float, default=Plan.patience, metavar="SECONDS", help="for compiling")
    add("--budget", type=float, default=math.inf, metavar="SECONDS", help="start no case later")
    add("--before", type=Path, metavar="FILE", help="an earlier run's JSON, to show the gain")
    add("--verbose", action="store_true", help="print every candidate as its case ends")
    add("--json", type=Path, default=ROOT / "build" / "bench" / "untuned.json", metavar="FILE")
    return parser


def plan_of(options: argparse.Namespace) -> Plan:
    if min(options.rounds, options.shapes) < 1 or options.rest < 0:
        raise ValueError("--rounds and --shapes must be at least 1, and --rest at least 0")
    return Plan(
        Build(options.device, options.target, tuple(options.switch)),
        options.seed,
        options.shapes,
        is_small=options.device != "gpu",
        only_first=options.first,
        peers=options.peers,
        rounds=options.rounds,
        rest=options.rest,
        patience=options.patience,
    )


def select(plan: Plan, names: list[str], pattern: str) -> list[Task]:
    groups, families = plan.families(), []
    for name in names or ["workloads"]:
        found = [family for family, group in groups.items() if name in (family, group)]
        if not found:
            known = ", ".join([*dict.fromkeys(groups.values()), *groups])
            raise ValueError(f"'{name}' names no group or family; there are {known}")
        families += found
    tasks = [
        Task(plan, family, index)
        for family in dict.fromkeys(families)
        for index in range(len(cases_of(plan, family)))
    ]
    if not (tasks := [task for task in tasks if re.search(pattern, task.name)]):
        raise ValueError("no case is selected; --list shows them")
    return tasks


def main() -> int:
    parser, began = make_parser(), time.monotonic()
    options = parser.parse_args()
    try:
        plan = plan_of(options)
        tasks = select(plan, options.names, options.only)
        if options.list:
            print(*(task.name for task in tasks), sep="\n")
            return 0
        before = json.loads(options.before.read_bytes())["cases"] if options.before else []
        options.json.parent.mkdir(parents=True, exist_ok=True)
    except (ValueError, OSError, re.error) as error:
        parser.error(str(error))
    rows: list[Row] = []
    families = list(dict.fromkeys(task.family for task in tasks))
    try:
        with Turns(families, "bench.untuned.measure", options.device == "gpu") as turns:
            turns.compile({family: Task(plan, family) for family in families})
            for task in tasks:
                if time.monotonic() > began + options.budget:
                    break
                rows.append(row := row_of(task, turns.run(task.family, task)))
                add_gain(row, before)
                data = {"version": 1, "machine": turns.machine, "plan": asdict(plan), "cases": rows}
                options.json.write_text(json.dumps(data) + "\n")
                if options.verbose or options.device != "gpu":
                    print(details(row), flush=True)
    except GpuError as error:
        print(f"error: cannot time kernels: {error}", file=sys.stderr)
    print(*[table(rows)] * (options.device == "gpu"), *failure_lines(rows), sep="\n")
    done = f"{len(rows)} of {len(tasks)} cases in {time.monotonic() - began:.0f} s"
    print(done, *turns.machine.values(), sep="; ")
    return int(bool(failures(rows)) or len(rows) < len(tasks))


if __name__ == "__main__":
    sys.exit(main())
