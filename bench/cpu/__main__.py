"""Times the examples on the CPU, beside OpenBLAS and PyTorch. See docs/performance.md."""

import argparse
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from .cases import KINDS, STANDARD, Case, keep_freed_memory, make_case, set_peers_threads
from .kernels import Runtime

LEAST_SAMPLE = 0.005  # Seconds.
SPIN = 0.12  # A library's threads wait for more work this long, on the cores.


def case_name(text: str) -> str:
    if not re.fullmatch(rf"({'|'.join(KINDS)})/\d+(x\d+)*", text):
        raise argparse.ArgumentTypeError(f"it should be KIND/SIZES, for one of {', '.join(KINDS)}")
    return text


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python3 -m bench.cpu", description=__doc__)
    parser.add_argument("cases", nargs="*", type=case_name, help="such as gemm/512x512x512")
    parser.add_argument("--only", default="", metavar="PATTERN", help="keep the cases it is in")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=2, help="turns that each candidate gets")
    parser.add_argument("--seconds", type=float, default=0.1, help="that a turn lasts, at least")
    parser.add_argument("--switch", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--build", type=Path, default=Path("build"), help="where tilec was built")
    return parser.parse_args()


def take_turn(case: Case, name: str, clock: Callable[[], float], seconds: float) -> list[float]:
    """Samples of one call's time. Calls that are too short to time alone go in batches."""
    run, reset = case.candidates[name], case.resets.get(name)
    samples: list[float] = []
    calls, end = 1, clock() + seconds
    while not samples or clock() < end:
        if reset:
            reset()
        start = clock()
        for _ in range(calls):
            run()
        taken = clock() - start
        if taken < LEAST_SAMPLE and not reset:
            calls *= 2
        else:
            samples.append(taken / calls)
    return samples


def measure(case: Case, threads: int, options: argparse.Namespace) -> dict[str, float]:
    """One thread is timed by its CPU time, which other work on the machine disturbs less."""
    clock = time.thread_time if threads == 1 else time.perf_counter
    samples: dict[str, list[float]] = {name: [] for name in case.candidates}
    for _ in range(options.rounds):
        for name, taken in samples.items():
            time.sleep(SPIN * (threads > 1))
            taken.extend(take_turn(case, name, clock, options.seconds))
    return {name: case.work / statistics.median_low(taken) for name, taken in samples.items()}


def main() -> int:
    options = parse_arguments()
    names = [name for name in options.cases or STANDARD if re.search(options.only, name)]
    wrong = 0
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        runtime = Runtime(options.build, Path(folder), options.switch)
        print(f"Target {runtime.target}. Ratios above 1 are in tilec's favour.\n")
        print("| Case | Threads | tilec | Peer | Ratio | To a copy |\n|---|---|---|---|---|---|")
        for name in names:
            case = make_case(runtime, name)
            for threads in options.threads:
                runtime.set_threads(threads)
                set_peers_threads(threads)
                rates = measure(case, threads, options)
                ours, peer = rates["tilec"], list(rates)[1]
                copy = f"{ours / rates['copy']:.2f}" if "copy" in rates else ""
                print(
                    f"| `{name}` | {threads} | {ours:.1f} {case.unit} | {peer} {rates[peer]:.1f} "
                    f"| {ours / rates[peer]:.2f} | {copy} |",
                    flush=True,
                )
            error = case.error()
            if not error <= case.tolerance:
                print(f"error: tilec's result for {name} is off by {error:.2g}", file=sys.stderr)
                wrong += 1
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
