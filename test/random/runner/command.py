"""A case as files and `tilec` commands."""

import os
import pickle
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from generator.case import Alias, Case, Scalar
from generator.elements import BOOL, Array

BUILD = Path(os.environ.get("TILEC_BUILD", Path(__file__).parents[3] / "build")).resolve()
TIME_LIMIT = 300  # Seconds for one command.

PARTIAL_OVERLAP = "views that partly overlap"
# Errors that the language reference promises for valid kernels.
REFUSALS = {
    "bytes of shared memory, and": "too much shared memory",
    "gives each thread": "too many elements for a thread",
    "instructions, and passes the limit": "too much code",
    "and a launch takes": "too many arguments",
    "is not batch-invariant": "not batch-invariant",
    "is written, and partly overlaps": PARTIAL_OVERLAP,
}

Arrays = dict[str, Array]


class Refusal(Exception):
    pass


class Failure(Exception):
    """Two failures of one `kind` are likely to have one cause."""

    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(f"{kind}\n{detail}")
        self.kind = kind


@dataclass(frozen=True)
class Result:
    arrays: Arrays  # The written buffers.
    features: set[str]  # What the launch used.


def error_for(printed: str, status: int = 1) -> Refusal | Failure:
    for text, reason in REFUSALS.items():
        if text in printed and status == 1:
            return Refusal(reason)
    lines = printed.splitlines()
    line = next((s for s in lines if "error: " in s.lower() or "Assertion" in s), "")
    gist = [word for word in line.split("rror: ")[-1].split() if word.strip(":,'").isalpha()]
    return Failure(" ".join(gist[:12]) or f"status {status}", printed[-3000:])


def program(name: str, folder: Path, *words: str) -> str:
    """Runs one of the build's, and returns all that it printed."""
    try:
        done = subprocess.run(
            [BUILD / "bin" / name, *words],
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=TIME_LIMIT,
        )
    except subprocess.TimeoutExpired:
        raise Failure("timeout", shlex.join(words)) from None
    if done.returncode:
        raise error_for(done.stdout, done.returncode)
    return done.stdout


def tilec(folder: Path, *words: str) -> str:
    return program("tilec", folder, *words)


def write_inputs(case: Case, folder: Path) -> list[str]:
    """Returns the words of `tilec run` that every device takes."""
    (folder / "test.tile").write_text(case.source)
    words = ["test.tile", *case.defines]
    for p in case.parameters:
        if isinstance(p, Scalar):
            words.append(f"{p.name}={str(p.value > 0).lower() if p.element == BOOL else p.value}")
        elif isinstance(p, Alias):
            words.append(f"{p.name}=@{p.buffer.name}")
        else:
            np.save(folder / f"{p.name}.npy", p.initial())
            words.append(f"{p.name}={p.name}.npy")
            words += [f"--offset={p.name}={p.offset}"] * (p.offset > 0)
            words += [f"--pad={p.name}={p.pad}"] * (p.pad > 0)
    return words


def run(case: Case, folder: Path, words: list[str]) -> tuple[Arrays, str]:
    names = [buffer.name for buffer in case.buffers if buffer.is_written]
    printed = tilec(folder, "run", *words, *(f"--save={name}={name}.out.npy" for name in names))
    return {name: np.load(folder / f"{name}.out.npy") for name in names}, printed


def keep(case: Case, folder: Path, device: str, seed: int) -> None:
    """Writes the kernel, its inputs, and a script that checks it."""
    folder.mkdir(parents=True, exist_ok=True)
    words = [*write_inputs(case, folder), *case.compiler_flags, f"--seed={seed}"]
    tolerance = max((buffer.tolerance for buffer in case.buffers), default=0)
    command = [str(BUILD / "bin" / "tilec"), "run", *words, f"--device={device}"]
    command.append(f"--tolerance={tolerance}")
    if case.shares_buffers or device == "cpu":  # Which the command cannot arrange.
        (folder / "case.pickle").write_bytes(pickle.dumps(case))
        command = [sys.executable, str(Path(__file__).parents[1]), "--replay=case.pickle"]
        command += [f"--device={device}", f"--seed={seed}"]
    script = folder / "run"
    script.write_text(f'#!/bin/sh\ncd "$(dirname "$0")"\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o755)
