"""Runs a case as native code, in a process of its own, which for AArch64 is qemu's."""

import platform
from functools import cache
from pathlib import Path

import numpy as np
from generator.case import Case

from .command import Result, program, tilec
from .image import Image

ADDRESS = 1 << 36  # Where the runner maps the case's buffers.
SLOT_BYTES = 128


@cache
def own_target() -> str:
    return program("run-image", Path()).strip()


def run_natively(case: Case, folder: Path, words: list[str], seed: int) -> Result:
    # The target and the switches that a case draws are a GPU's.
    target = own_target() if case.target.startswith("sm_") else case.target
    tilec(folder, "compile", "test.tile", *case.defines, f"--target={target}", "-o", "test.tmod")
    image = Image(case)
    image.initial.tofile(folder / "memory")
    slots = [value.ljust(SLOT_BYTES, b"\0") for value in image.argument_bytes(ADDRESS)]
    (folder / "arguments").write_bytes(b"".join(slots) or b"\0")  # An empty file has no map.
    is_foreign = target == "aarch64" != platform.machine()
    runner, threads = "run-image" + "-on-aarch64" * is_foreign, 1 + seed % 3
    printed = program(
        runner, folder, "test.tmod", "memory", str(ADDRESS), "arguments", str(threads)
    )
    results = image.results(np.fromfile(folder / "memory", np.uint8))
    return Result(results, set(printed.split()[-1].split("_")))
