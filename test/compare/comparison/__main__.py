"""Lists the kernels whose code differs between two builds. See docs/internals/testing.md."""

import argparse
import dataclasses
import difflib
import functools
import itertools
import re
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from . import corpus, description
from .snapshot import Build, Job, Snapshot

SAME, REFUSED = "the same", "refused by both"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/compare", description=__doc__)
    parser.add_argument("old", type=Path, help="a build folder")
    parser.add_argument("new", type=Path, help="another")
    parser.add_argument("files", type=Path, nargs="*", help="more .tile files")
    parser.add_argument("--random", type=int, default=300, help="how many random kernels")
    parser.add_argument("--only", default="", help="a regular expression for names")
    parser.add_argument("--targets", default="sm_90a,sm_80")
    parser.add_argument("--diff", type=int, default=0, help="show so many lines of each")
    parser.add_argument("--jobs", type=int, default=1)
    return parser.parse_intermixed_args()


def changed_functions(before: Snapshot, after: Snapshot) -> str:
    old, new = before.functions(), after.functions()
    kinds = {
        "changed": [name for name in old if new.get(name, old[name]) != old[name]],
        "removed": [name for name in old if name not in new],
        "added": [name for name in new if name not in old],
    }
    return "".join(f"; {kind} {', '.join(names)}" for kind, names in kinds.items() if names)


def compare(old: Build, new: Build, lines: int, job: Job) -> tuple[str, str]:
    """The verdict, and its details."""
    before, after = old.snapshot(job), new.snapshot(job)
    if before.code != after.code:
        diff = difflib.unified_diff(before.code.splitlines(), after.code.splitlines(), lineterm="")
        shown = itertools.islice(diff, 2, lines + 2) if lines else []
        details = "".join(f"\n    {line}" for line in shown)
        return "other code", changed_functions(before, after) + details
    if found := description.difference(before.description, after.description):
        return "another launch", f": {found}"
    return SAME if before.description else REFUSED, ""


def main() -> int:
    arguments = parse_arguments()
    sources = itertools.chain(
        corpus.examples(),
        corpus.files(arguments.files, "files"),
        corpus.triton_suite(),
        corpus.random_kernels(arguments.random),
    )
    jobs = [
        dataclasses.replace(job, name=name, flags=(*job.flags, f"--target={target}"))
        for job in sources
        for target in arguments.targets.split(",")
        if re.search(arguments.only, name := f"{job.name}@{target}")
    ]
    work = functools.partial(compare, Build(arguments.old), Build(arguments.new), arguments.diff)
    verdicts: Counter[str] = Counter()
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for job, (verdict, details) in zip(jobs, pool.map(work, jobs), strict=True):
            verdicts[verdict] += 1
            if verdict != SAME:
                print(f"{job.name}: {verdict}{details}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return not verdicts or bool(verdicts.keys() - {SAME, REFUSED})


if __name__ == "__main__":
    sys.exit(main())
