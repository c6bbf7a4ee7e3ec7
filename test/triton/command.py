"""Drives the `tilec` command on Triton source."""

import os
import subprocess
import textwrap
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
TILEC = Path(os.environ.get("TILEC_BUILD", ROOT / "build")).resolve() / "bin" / "tilec"
IMPORTS = "import triton\nimport triton.language as tl\n"


def write(path, source, header=IMPORTS):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(header + textwrap.dedent(source))
    return path


def tilec(*words):
    return subprocess.run([TILEC, *words], capture_output=True, text=True, timeout=120)


def lower(path, *flags, ending=".mlir"):
    """The text that compiling gives."""
    output = path.with_suffix(ending)
    result = tilec("compile", path, *flags, "-o", output)
    assert result.returncode == 0, result.stderr
    return output.read_text()


def refusal(path, *flags):
    result = tilec("compile", path, *flags, "-o", path.with_suffix(".mlir"))
    assert result.returncode == 1, result.stderr
    return result.stderr


def run(path, *flags, **arguments):
    """Runs a kernel, and returns its arrays as they are afterwards."""
    words, saved = [], {}
    for name, value in arguments.items():
        if isinstance(value, np.ndarray):
            saved[name] = path.with_name(f"{name}.npy")
            np.save(saved[name], value)
            words += [f"{name}={saved[name]}", f"--save={name}={saved[name]}"]
        else:
            words.append(f"{name}={value}")
    result = tilec("run", path, *flags, *words)
    assert result.returncode == 0, result.stderr
    return {name: np.load(file) for name, file in saved.items()}
