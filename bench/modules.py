"""python3 -m bench.modules: assembles every example for every target, and lists what spills."""

import argparse
import re
import resource
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .workload import EXAMPLES, ROOT

SPILL = re.compile(r"function '(\w+)' for '(\w+)'\n.*\n.* (\d+) bytes spill stores")
MOST_SPILLED = 64  # Bytes of a thread. ptxas spills a few words wherever the registers are full.
COMPLAINT = re.compile(r".*(?:C75\d\d|warning|error|leaves out).*")


@dataclass(frozen=True)
class Module:
    seconds: float  # Of the processor, in tilec and ptxas together.
    size: int
    complaints: list[str]
    spills: dict[str, int]  # Bytes, by target and function.


def child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def assemble(tilec: Path, source: Path, targets: list[str]) -> Module:
    with tempfile.TemporaryDirectory() as folder:
        module, before = Path(folder) / "example.tmod", child_seconds()
        command = [str(tilec), "compile", str(source), "-v", "-o", str(module)]
        command += [f"--target={target}" for target in targets]
        log = subprocess.run(command, capture_output=True, text=True, check=False).stderr
        spills = {f"{target} {name}": int(n) for name, target, n in SPILL.findall(log) if int(n)}
        size = module.stat().st_size if module.exists() else 0
        return Module(child_seconds() - before, size, COMPLAINT.findall(log), spills)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, help="every example, by default")
    parser.add_argument("--target", action="append", default=[], help="a default module's, if none")
    parser.add_argument("--tilec", type=Path, default=ROOT / "build/bin/tilec")
    options = parser.parse_args()
    faults = 0
    for source in options.sources or sorted(EXAMPLES.rglob("*.tile")):
        module = assemble(options.tilec, source, options.target)
        print(f"{source.name:26}{module.seconds:6.1f} s{module.size / 1e6:7.2f} MB", flush=True)
        for complaint in module.complaints:
            print(f"    {complaint}")
        for function, size in module.spills.items():
            print(f"    {function} spills {size} bytes")
        faults += len(module.complaints) + sum(n > MOST_SPILLED for n in module.spills.values())
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
