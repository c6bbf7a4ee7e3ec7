"""Fills both compilers' caches on every core, with no GPU, so that timing need not wait."""

import contextlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import CudaLauncher

from . import SIZE, Switches, suite

HOPPER = SimpleNamespace(
    get_current_target=lambda: GPUTarget("cuda", 90, 32),
    get_current_device=lambda: 0,
    get_current_stream=lambda device: 0,
)


def compile_program(name: str, choice: int, switches: Switches | None) -> None:
    """Under Triton if there are no switches. The GPU process meets any error again."""
    import tilec

    triton.runtime.driver.set_active(HOPPER)
    case = suite("cases").CASES[name]
    with contextlib.suppress(Exception):
        for launch in case.programs(suite("tensors").EmptyMaker(), SIZE)[choice]:
            arguments = launch.keywords | {"grid": launch.grid}
            if switches is None:
                kernel = launch.kernel.warmup(*launch.args, **arguments)
                CudaLauncher(kernel.src, kernel.metadata)
            else:
                ours = tilec.from_triton(launch.kernel, target="sm_90a", switches=switches)
                ours.warmup(*launch.args, **arguments)


def precompile(names: list[str], ours: dict[str, Switches]) -> None:
    cases, empty = suite("cases").CASES, suite("tensors").EmptyMaker
    triton.runtime.cache.triton_key()  # It hashes Triton's library: once is enough.
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), context) as pool:
        for switches in (None, *ours.values()):
            for name in names:
                for choice in range(len(cases[name].programs(empty(), SIZE))):
                    pool.submit(compile_program, name, choice, switches)
