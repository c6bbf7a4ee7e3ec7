"""python3 -m bench: the command line."""

import argparse
import os
import re
import shlex
import sys
import tempfile
from pathlib import Path

from . import cutlass
from .cases import ALL_PEERS, SLOW_PEERS, Case, parse_case, read_cases, standard_cases
from .compiler import TUNED, Compiler
from .messages import Job
from .plot import plot
from .report import Report, compile_row, kernel_rows, summary
from .supervisor import GpuError, Supervisor
from .workload import EXAMPLES, ROOT


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python3 -m bench", description="Time tilec's kernels beside their peers."
    )
    add = parser.add_argument
    add(
        "cases",
        nargs="*",
        metavar="CASE",
        help="such as gemm/4096x2048x4096, in place of the standard cases",
    )
    add("--shapes", type=Path, metavar="FILE", help="a file of cases, one a line")
    add("--only", metavar="PATTERN", help="keep cases that this regex is found in")
    add("--list", action="store_true", help="print the cases and stop")
    add(
        "--peers",
        default=",".join(p for p in ALL_PEERS if p not in SLOW_PEERS),
        help=f"any of {','.join(ALL_PEERS)} (default: %(default)s)",
    )
    add(
        "--candidate",
        action="append",
        default=[],
        metavar="NAME=FLAGS",
        help="also time `tilec compile FLAGS`; FLAGS may begin with a source",
    )
    add("--tuning", type=Path, metavar="FILE", help=f"also time '{TUNED}', built with this file")
    add("--target", default="sm_90a", help="(default: %(default)s)")
    add("--rounds", type=int, default=11, help="(default: %(default)s)")
    add("--build", type=Path, default=ROOT / "build", metavar="DIR")
    add("--out", type=Path, metavar="DIR", help="(default: BUILD/bench)")
    add("--cache", type=Path, metavar="DIR", help="for CUTLASS's builds (default: BUILD/cutlass)")
    return parser


def select(options: argparse.Namespace) -> tuple[list[Case], dict[str, Path]]:
    """The kernel cases, and the sources whose compilation is measured."""
    cases = list(map(parse_case, options.cases))
    sources = {}
    if options.shapes:
        cases += read_cases(options.shapes)
    elif not cases:
        cases = standard_cases()
        sources = {f"compile/{s.stem}": s for s in sorted(EXAMPLES.glob("*.tile"))}
    wanted = re.compile(options.only or "").search
    cases = [case for case in dict.fromkeys(cases) if wanted(case.name)]
    sources = {name: source for name, source in sources.items() if wanted(name)}
    if not cases and not sources:
        raise ValueError("no case is selected; --list shows the standard ones")
    return cases, sources


def parse_candidates(texts: list[str]) -> dict[str, list[str]]:
    candidates: dict[str, list[str]] = {"tilec": []}
    for text in texts:
        name, equals, flags = text.partition("=")
        if not equals or not re.fullmatch(r"\w[\w.+-]*", name) or name in ALL_PEERS:
            raise ValueError(f"'{text}' should be NAME=FLAGS, with no peer's name")
        candidates[name] = shlex.split(flags)
    return candidates


def parse_peers(text: str) -> list[str]:
    peers = [name for name in text.split(",") if name]
    for name in peers:
        if name not in ALL_PEERS:
            raise ValueError(f"no peer '{name}'; there are {', '.join(ALL_PEERS)}")
    return peers


def time_kernels(
    cases: list[Case],
    peers: list[str],
    options: argparse.Namespace,
    compiler: Compiler,
    report: Report,
) -> None:
    library = options.build.resolve() / "lib" / "libtilec.so"
    banned: dict[str, str] = {}
    supervisor = Supervisor()
    try:
        supervisor.start()
        for case, modules in compiler.build(cases, report.candidates, peers).items():
            chosen = tuple(p for p in case.workload.peers if p in peers and p not in modules)
            job = Job(case, modules, chosen, library, options.rounds, banned)
            results = supervisor.run(job)
            report.machine = supervisor.machine
            report.add_kernels(kernel_rows(case, results, report.machine["gpu"]))
    finally:
        supervisor.stop()


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    program = options.build.resolve() / "bin" / "tilec"
    try:
        cases, sources = select(options)
        candidates = parse_candidates(options.candidate)
        if options.tuning:
            options.tuning.open().close()
            candidates[TUNED] = ["--tuning", str(options.tuning)]
        peers = parse_peers(options.peers)
        if options.list:
            print(*sources, *(case.name for case in cases), sep="\n")
            return 0
        if options.rounds < 1:
            raise ValueError("--rounds must be at least 1")
        if not program.is_file():
            raise ValueError(f"{program} is missing: build tilec, or give --build")
        report = Report(options.out or options.build / "bench", candidates)
    except (ValueError, OSError, re.error) as error:
        parser.error(str(error))

    with tempfile.TemporaryDirectory(prefix="tilec-bench-") as folder:
        compiler = Compiler(program, options.target, Path(folder))
        # The GPU process inherits these. With empty caches, peers' compile times are true.
        os.environ[cutlass.CACHE_VARIABLE] = str(
            (options.cache or options.build / "cutlass").resolve()
        )
        for peer in ("TRITON", "TORCHINDUCTOR", "TILELANG"):
            os.environ.setdefault(f"{peer}_CACHE_DIR", str(Path(folder, peer)))
        if sources:
            report.add_compiles(
                [
                    compile_row(name, options.target, compiler.measure(source))
                    for name, source in sources.items()
                ]
            )
        try:
            if cases:
                time_kernels(cases, peers, options, compiler, report)
        except GpuError as error:
            print(f"error: cannot time kernels: {error}", file=sys.stderr)
            return 1
    if report.kernels:
        print(summary(report.kernels, candidates))
        if reason := plot(report.kernels, report.machine["gpu"], report.folder):
            print(f"no plot: {reason}")
    print(*report.machine.values(), f"results are in {report.folder}", sep="; ")
    return int(report.has_failures)


if __name__ == "__main__":
    sys.exit(main())
