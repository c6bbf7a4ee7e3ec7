"""Builds the CUTLASS peer. `python3 -m bench.cutlass DIR` fills a cache ahead, with no GPU."""

import functools
import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE = Path(__file__).with_name("cutlass_gemm.cu")
CACHE_VARIABLE = "TILEC_BENCH_CACHE"
FLAGS = (
    "-std=c++17 -O3 -DNDEBUG -gencode=arch=compute_90a,code=sm_90a --expt-relaxed-constexpr "
    "-shared -Xcompiler=-fPIC,-fvisibility=hidden -Xlinker=-s"
).split()
SCHEDULES = {
    "128x256x64, cooperative, cluster 2": "-DTILE_M=128 -DTILE_N=256 -DCLUSTER=2 -DPINGPONG=0",
    "64x128x64, pingpong": "-DTILE_M=64 -DTILE_N=128 -DCLUSTER=1 -DPINGPONG=1",
}


class Unavailable(Exception):
    pass


def find_headers() -> Path:
    """In the checkout that CUTLASS_PATH names, or in the nvidia-cutlass package."""
    roots = [Path(path)] if (path := os.environ.get("CUTLASS_PATH")) else []
    if (package := importlib.util.find_spec("cutlass_library")) and package.origin:
        roots.append(Path(package.origin).with_name("source"))
    for root in roots:
        if (root / "include/cutlass/cutlass.h").is_file():
            return root / "include"
    raise Unavailable("no headers: install nvidia-cutlass, or set CUTLASS_PATH")


def build(b_shape: str, schedule: str) -> tuple[Path, float]:
    """The library, and the seconds of CPU time that nvcc took."""
    flags = [*FLAGS, *schedule.split(), f"-DB_IS_TRANSPOSED={int(b_shape == 'NK')}"]
    key = hashlib.sha256(SOURCE.read_bytes() + " ".join(flags).encode()).hexdigest()[:16]
    library = Path(os.environ[CACHE_VARIABLE], f"{key}.so")
    record = library.with_suffix(".seconds")
    if not (library.is_file() and record.is_file()):
        headers = find_headers()
        nvcc = shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")
        if not nvcc:
            raise Unavailable("nvcc is not installed")
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            partial, log = Path(folder, library.name), Path(folder, "log")
            command = [nvcc, *flags, f"-I{headers}", str(SOURCE), "-o", str(partial)]
            with log.open("w") as output:
                process = subprocess.Popen(command, stdout=output, stderr=output)
            _, process.returncode, usage = os.wait4(process.pid, 0)
            if process.returncode:
                raise RuntimeError(f"nvcc failed: {log.read_text()}")
            record.write_text(f"{usage.ru_utime + usage.ru_stime:.2f}\n")
            partial.replace(library)
    return library, float(record.read_text())


def build_all(b_shape: str) -> dict[str, tuple[Path, float]]:
    with ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) // 2, 1)) as pool:
        builds = pool.map(functools.partial(build, b_shape), SCHEDULES.values())
        return dict(zip(SCHEDULES, builds, strict=True))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python3 -m bench.cutlass DIR")
    os.environ[CACHE_VARIABLE] = sys.argv[1]
    try:
        for shape in ("NK", "KN"):
            for label, (built, seconds) in build_all(shape).items():
                print(f"{built}: B[{shape}], {label}, {seconds:.0f} s", flush=True)
    except Unavailable as error:
        sys.exit(f"error: {error}")
