"""Runs `tilec compile`: for the modules to time, and to measure the compiler."""

import os
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .cases import Case
from .workload import UNFUSED

TIME_LIMIT = 60  # Seconds for one compilation.
TUNED = "tuned"  # The candidate that --tuning adds.


@dataclass(frozen=True)
class Compilation:
    module: Path
    seconds: float
    peak_bytes: int  # Of the largest process, be it tilec or ptxas.
    error: str


@dataclass(frozen=True)
class Compiler:
    program: Path
    target: str
    folder: Path  # For the modules.

    def run(self, arguments: tuple[str, ...], stem: str) -> Compilation:
        module = self.folder / f"{stem}.tmod"
        command = [str(self.program), "compile", *arguments, "-o", str(module)]
        if not any(a.startswith("--target") for a in arguments):
            command += ["--target", self.target]
        with tempfile.TemporaryFile() as log:
            start = time.perf_counter()
            process = subprocess.Popen(command, stdout=log, stderr=log, process_group=0)
            limit = threading.Timer(TIME_LIMIT, os.killpg, (process.pid, signal.SIGKILL))
            limit.daemon = True
            limit.start()
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            limit.cancel()
            process.returncode = os.waitstatus_to_exitcode(status)
            log.seek(0)
            output = log.read().decode(errors="replace").strip()
        error = ""
        if seconds >= TIME_LIMIT:
            error = f"tilec took more than {TIME_LIMIT} s"
        elif process.returncode:
            error = output or f"tilec ended with status {process.returncode}"
        return Compilation(module, seconds, usage.ru_maxrss * 1024, error)

    def measure(self, source: Path) -> Compilation:
        """The median time and the greatest memory of three runs."""
        runs = []
        for _ in range(3):
            runs.append(self.run((str(source),), "measured"))
            if runs[-1].error:
                return runs[-1]
        seconds = statistics.median(run.seconds for run in runs)
        peak_bytes = max(run.peak_bytes for run in runs)
        return Compilation(runs[0].module, seconds, peak_bytes, "")

    def build(
        self, cases: list[Case], candidates: dict[str, list[str]], peers: Container[str] = ()
    ) -> dict[Case, dict[str, Compilation]]:
        """Compiles each distinct command once, in parallel."""
        wanted = {
            case: {
                name: arguments_for(case, flags)
                for name, flags in candidates.items()
                if not (case.workload.is_held_out and name == TUNED)
            }
            for case in cases
        }
        for case in cases:
            if UNFUSED in case.workload.peers and UNFUSED in peers:
                wanted[case][UNFUSED] = arguments_for(case, ["--no-fuse"])
        distinct = list({a: None for row in wanted.values() for a in row.values()})
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            results = pool.map(self.run, distinct, map(str, range(len(distinct))))
            built = dict(zip(distinct, results, strict=True))
        return {
            case: {name: built[arguments] for name, arguments in row.items()}
            for case, row in wanted.items()
        }


def arguments_for(case: Case, flags: list[str]) -> tuple[str, ...]:
    """A candidate's flags may begin with a source that replaces the example."""
    source = case.workload.source
    if flags and not flags[0].startswith("-"):
        source, flags = Path(flags[0]), flags[1:]
    constants = [f"-D{name}={case.size(name)}" for name in case.workload.constants]
    flags = [*case.workload.flags, *constants, *flags]
    return (str(source), *flags)
