"""python3 -m bench.tune: runs `tilec tune` on the benchmark's cases, with their -D options."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from .cases import Case, parse_case, standard_cases
from .compiler import arguments_for
from .workload import ROOT


def tune_arguments(cases: list[Case]) -> list[list[str]]:
    """One run for each build, so that its shapes share their compiled candidates."""
    runs: dict[tuple[str, ...], list[str]] = {}
    for case in cases:
        sizes = ",".join(f"{name}={case.size(name)}" for name in case.workload.dimensions)
        build = (*arguments_for(case, []), *case.workload.tune_flags)
        runs.setdefault(build, []).append(f"--shape={sizes}")
    return [[*build, *shapes] for build, shapes in runs.items()]


def main() -> int:
    parser = argparse.ArgumentParser(
        "python3 -m bench.tune",
        description="Tune the benchmark's cases. Other options go to `tilec tune`.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--case", action="append", default=[], help="in place of the standard GEMM cases")
    add("--only", default="", metavar="PATTERN", help="keep cases that this regex is found in")
    add("-o", required=True, metavar="FILE", help="the tuning file")
    add("--build", type=Path, default=ROOT / "build", metavar="DIR")
    options, others = parser.parse_known_args()
    try:
        cases = list(map(parse_case, options.case)) or [
            case
            for case in standard_cases()
            if case.workload.recipes == "gemms" and not case.workload.is_held_out
        ]
        runs = tune_arguments([case for case in cases if re.search(options.only, case.name)])
        if not runs:
            raise ValueError("no case is selected")
        command = [str(options.build / "bin" / "tilec"), "tune", "-o", options.o]
        return int(any([subprocess.call([*command, *run, *others]) for run in runs]))
    except (ValueError, OSError, re.error) as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
