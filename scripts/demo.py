"""Compiles, runs and checks the examples. scripts/demo starts it, after the build."""

import shlex
import subprocess
import sys
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# The outputs are bf16, whose rounding alone moves a value by up to 2^-8 of itself.
TOLERANCE = 2.0**-7


def softmax(x: Array) -> Array:
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return np.asarray(e / e.sum(axis=1, keepdims=True))


def rmsnorm(x: Array, w: Array) -> Array:
    return np.asarray(x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-5) * w)


@dataclass
class Example:
    name: str
    views: list[str]  # The inputs, then the output.
    reference: Callable[..., Array]
    gpu_sizes: str
    cpu_sizes: str
    sim_sizes: str


EXAMPLES = [
    Example(
        "gemm",
        ["a", "b", "c"],
        np.matmul,
        "M=2048 N=2048 K=2048",
        "M=1024 N=1024 K=1024",
        "M=200 N=264 K=136",
    ),
    Example("softmax", ["x", "y"], softmax, "M=4096 N=4096", "M=1024 N=4096", "M=16 N=1000"),
    Example("rmsnorm", ["x", "w", "y"], rmsnorm, "M=4096 N=4096", "M=1024 N=4096", "M=16 N=1000"),
]


class Demo:
    def __init__(self, build: Path) -> None:
        self.binary = str(build / "bin" / "tilec")
        self.folder = build / "demo"
        self.folder.mkdir(exist_ok=True)

    def tilec(self, shown: list[str], hidden: list[str]) -> None:
        print("\n$", shlex.join([self.binary, *shown]), flush=True)
        if subprocess.run([self.binary, *shown, *hidden]).returncode:
            sys.exit("The demo failed.")

    def has_gpu(self) -> bool:
        command = [self.binary, "run", "examples/add.tile", "N=1"]
        return "ran on gpu" in subprocess.check_output(command, text=True)

    def run(self, example: Example, flags: list[str]) -> None:
        files = {view: self.folder / f"{example.name}-{view}.npy" for view in example.views}
        saves = [f"--save={view}={file}" for view, file in files.items()]
        self.tilec(["run", f"examples/{example.name}.tile", *flags], saves)
        *inputs, got = (np.load(file).astype(np.float64) for file in files.values())
        exact = example.reference(*inputs)
        error = np.max(np.abs(got - exact) / np.maximum(np.abs(exact), np.median(np.abs(exact))))
        ok = error <= TOLERANCE
        verdict = "ok" if ok else "FAILED"
        print(f"against NumPy in float64: error {error:.3g}, tolerance {TOLERANCE:.3g}: {verdict}")
        if not ok:
            sys.exit("The demo failed.")
        if "cpu" in flags:
            narrow = [array.astype(np.float32) for array in inputs]
            seconds = min(timeit.repeat(lambda: example.reference(*narrow), number=1, repeat=5))
            print(f"NumPy in float32, for comparison: {seconds * 1e6:.2f} us")


def main() -> None:
    demo = Demo(Path(sys.argv[1]))
    for example in EXAMPLES:
        cubin = demo.folder / f"{example.name}.cubin"
        demo.tilec(["compile", f"examples/{example.name}.tile", "-o", str(cubin)], [])
        print(f"{cubin}: {cubin.stat().st_size} bytes")

    on_gpu = demo.has_gpu()
    for example in EXAMPLES:
        if on_gpu:
            demo.run(example, [*example.gpu_sizes.split(), "--check", "--time"])
        else:
            demo.run(example, [*example.cpu_sizes.split(), "--device", "cpu", "--time"])
            demo.run(example, [*example.sim_sizes.split(), "--device", "sim", "--check"])
    place = "the GPU" if on_gpu else "the CPU and the simulator, as there is no GPU"
    print(f"\nAll three examples are right on {place}.")


if __name__ == "__main__":
    main()
