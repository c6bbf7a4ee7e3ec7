"""Drives the `tilec` command on Triton source, in the folder that holds it."""

import textwrap

from harness import INTERPRETER, Tilec

IMPORTS = "import triton\nimport triton.language as tl\n"
STORE = """
@triton.jit
def kernel(out):
    tl.store(out, VALUE)
"""
P_AND_N = "@triton.jit\ndef kernel(p, n):\n    {}\n"


def write(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(IMPORTS + textwrap.dedent(source))
    return path


def lower(path, *flags, ending=".mlir"):
    """The text that compiling gives."""
    Tilec(path.parent)("compile", path, *flags, "-o", path.with_suffix(ending))
    return path.with_suffix(ending).read_text()


def refusal(path, *flags, command="compile"):
    output = ["-o", "refused.mlir"] if command == "compile" else []
    return Tilec(path.parent)(command, path, *flags, *output, status=1).stderr


def run(path, *flags, device=INTERPRETER, **arguments):
    """Runs a kernel, and returns its arrays as they are afterwards."""
    return Tilec(path.parent).run(device, path, *flags, **arguments)
