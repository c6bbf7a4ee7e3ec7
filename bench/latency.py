"""python3 -m bench.latency: from source to cubin in a new process, beside Triton. Needs no GPU."""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from .workload import EXAMPLES, ROOT

KERNELS = ROOT / "bench" / "recipes" / "triton_kernels.py"

# What Triton's JIT does for a first call, less the search for a GPU and the launcher's build.
TRITON_PROGRAM = """
import runpy, sys, time, triton
from triton.backends.compiler import GPUTarget
path, name, signature, warps, stages = sys.argv[1:]
kernel = runpy.run_path(path)[name]
types, constants, hints = {}, {}, {}
for i, (arg, entry) in enumerate(zip(kernel.arg_names, signature.split(", "))):
    types[arg], _, hint = entry.partition(":")
    if entry[0] not in "*i":
        types[arg], constants[arg] = "constexpr", eval(entry)
    if hint:
        hints[i,] = [["tt.divisibility", int(hint)]]
source = triton.compiler.ASTSource(kernel, types, constants, hints)
options = {"num_warps": int(warps), "num_stages": int(stages)}
assert triton.compile(source, GPUTarget("cuda", 90, 32), options).asm["cubin"]
"""


@dataclass(frozen=True)
class Kernel:
    name: str
    tile_flags: str  # Those that leave the example with one variant, with ONE_VARIANT.
    signature: str
    warps: int
    stages: int


CASES = [
    Kernel("softmax", "-DN=4096", "*bf16:16, *bf16:16, i32:16, 4096", 8, 3),
    Kernel(
        "gemm",
        "-DBM=128 -DBN=256 -DBK=64 --switch=split=1 --switch=multicast=false",
        "*bf16:16, *bf16:16, *bf16:16, i32:16, i32:16, i32:16, i32:16, 1, 128, 256, 64, True",
        8,
        3,
    ),
]
ONE_VARIANT = ["--switch=general=false", "--switch=repack=false"]


def commands(kernel: Kernel, tilec: Path) -> dict[str, list[str]]:
    """Triton's comes first."""
    warps, stages = str(kernel.warps), str(kernel.stages)
    start = [str(tilec), "compile", "--target=sm_90a", "-o", "out.cubin"]
    as_triton = [
        *start,
        str(KERNELS),
        f"--kernel={kernel.name}",
        f"--signature={kernel.signature}",
        f"--num-warps={warps}",
        f"--num-stages={stages}",
    ]
    example = [*start, str(EXAMPLES / f"{kernel.name}.tile")]
    arguments = [str(KERNELS), kernel.name, kernel.signature, warps, stages]
    return {
        "Triton": [sys.executable, "-c", TRITON_PROGRAM, *arguments],
        "tilec, the same source, one variant": [*as_triton, *ONE_VARIANT],
        "tilec, the same source, all variants": as_triton,
        "tilec, the example, one variant": [*example, *kernel.tile_flags.split(), *ONE_VARIANT],
        "tilec, the example, all variants": example,
    }


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds of CPU time, with that of ptxas, and seconds on the clock."""
    with tempfile.TemporaryDirectory(prefix="tilec-bench-") as folder:
        environment = os.environ | {"TRITON_CACHE_DIR": folder, "TILEC_CACHE_DIR": folder}
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, wall


def report(kernel: Kernel, tilec: Path, rounds: int) -> None:
    rows = commands(kernel, tilec)
    # The first round fills the system's file cache, and does not count.
    samples = [
        {name: measure(command) for name, command in rows.items()} for _ in range(rounds + 1)
    ]
    peer = None
    for name in rows:
        cpu, wall = (statistics.median(sample[name][i] for sample in samples[1:]) for i in (0, 1))
        peer = peer or (cpu, wall)
        print(
            f"| {kernel.name} | {name} | {cpu:.3f} | {peer[0] / cpu:.1f} "
            f"| {wall:.3f} | {peer[1] / wall:.1f} |",
            flush=True,
        )


def main() -> int:
    parser = argparse.ArgumentParser("python3 -m bench.latency", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="(default: %(default)s)")
    parser.add_argument("--build", type=Path, default=ROOT / "build", metavar="DIR")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    print("| Kernel | Compiler | CPU s | x Triton | Wall s | x Triton |\n|---|---|---|---|---|---|")
    try:
        for kernel in CASES:
            report(kernel, options.build.resolve() / "bin" / "tilec", options.rounds)
    except OSError as error:
        sys.exit(f"error: {error}")
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: {error.cmd[0]} failed:\n{error.stderr.decode(errors='replace')}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
