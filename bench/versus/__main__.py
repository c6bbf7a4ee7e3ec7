"""python3 -m bench.versus: the command line."""

import argparse
import functools
import json
import os
import re
import sys
import tempfile
from pathlib import Path

from ..report import Row, failures
from ..supervisor import GpuError, Supervisor, serve
from ..workload import ROOT
from . import Contest, Switches, suite
from .report import cell, rows_of, summary


def candidate(text: str) -> tuple[str, Switches]:
    name, _, switches = text.partition("=")
    if name in ("triton", "cublas") or not re.fullmatch(r"\w+=\w+=\w+(,\w+=\w+)*", text):
        raise argparse.ArgumentTypeError("it should be NAME=SWITCH=VALUE,..., with no peer's name")
    return name, dict(switch.split("=") for switch in switches.split(","))


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python3 -m bench.versus", description="Time the same source under tilec and Triton."
    )
    add = parser.add_argument
    add("--only", default="", metavar="PATTERN", help="keep cases that this regex is found in")
    add("--list", action="store_true", help="print the cases and stop")
    add(
        "--candidate",
        action="append",
        default=[],
        type=candidate,
        metavar="NAME=SWITCH=VALUE,...",
        help="also time tilec with these switches",
    )
    add("--rounds", type=int, default=5, help="(default: %(default)s)")
    add("--out", type=Path, default=ROOT / "build" / "bench", metavar="DIR")
    return parser


def time_cases(names: list[str], ours: dict[str, Switches], rounds: int, out: Path) -> list[Row]:
    from .precompile import precompile

    rows: list[Row] = []
    banned: dict[str, str] = {}
    supervisor = Supervisor(functools.partial(serve, module="bench.versus.measure"))
    try:
        supervisor.start()
        precompile(names, ours)
        for name in names:
            found = rows_of(name, supervisor.run(Contest(name, ours, rounds, banned)))
            print(name, *(f"{row['candidate']} {cell(row)}" for row in found), sep=", ", flush=True)
            rows += found
            data = {"version": 1, "machine": supervisor.machine, "kernels": rows}
            (out / "versus.json").write_text(json.dumps(data, indent=1) + "\n")
    finally:
        supervisor.stop()
    text = summary(rows, list(ours)) + "\n" + "; ".join(supervisor.machine.values())
    (out / "versus.md").write_text(text + "\n")
    print(text)
    return rows


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    try:
        names = list(filter(re.compile(options.only).search, suite("cases").CASES))
        if not names:
            raise ValueError("no case is selected; --list shows them")
        if options.rounds < 1:
            raise ValueError("--rounds must be at least 1")
        if options.list:
            print(*names, sep="\n")
            return 0
        options.out.mkdir(parents=True, exist_ok=True)
    except (ValueError, OSError, ImportError, re.error) as error:
        parser.error(str(error))
    with tempfile.TemporaryDirectory(prefix="tilec-bench-") as folder:
        for compiler in ("TRITON", "TILEC"):
            os.environ.setdefault(f"{compiler}_CACHE_DIR", str(Path(folder, compiler)))
        try:
            ours: dict[str, Switches] = {"tilec": {}} | dict(options.candidate)
            return int(bool(failures(time_cases(names, ours, options.rounds, options.out))))
        except GpuError as error:
            print(f"error: cannot time kernels: {error}", file=sys.stderr)
            return 1


if __name__ == "__main__":
    sys.exit(main())
