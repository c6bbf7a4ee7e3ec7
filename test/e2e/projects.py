"""Installs tilec, and builds other projects against it."""

import os
import subprocess

from harness import BUILD


def call(*words, status=0, cwd=None, **variables):
    # A machine with no toolkit has only the build's copy of ptxas.
    toolkit = {"TILEC_CUDA": BUILD / "cuda"} if (BUILD / "cuda").exists() else {}
    environment = {name: str(value) for name, value in (toolkit | os.environ | variables).items()}
    result = subprocess.run(
        words,
        cwd=cwd,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=600,
    )
    printed = result.stdout.decode(errors="replace")
    assert result.returncode == status, f"{words}\n{printed}"
    return printed


def configure(project, *options, status=0):
    return call("cmake", "-S", project, "-B", project / "build", *options, status=status)


def build(project, status=0):
    return call("cmake", "--build", project / "build", status=status)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def install(folder):
    """The prefix of a tilec that was installed in one place and moved to another."""
    call("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")
