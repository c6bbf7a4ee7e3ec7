"""With no CUDA toolkit, the package takes ptxas and libdevice from other Python packages."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import triton

import tilec

PROGRAM = """
import sys, tilec
try:
    print(tilec.load(sys.argv[1], M=256, N=256, K=256, BM=128, BN=128, BK=64).compile("cubin")[:4])
    source = "@kernel(grid=(1,))\\ndef f(y: f32[1]):\\n    y[0] = erf(y[0])\\n"
    print(tilec.load_source(source).compile("cubin", target="sm_80")[:4])
except tilec.CompileError as error:
    print(error)
"""
# Makes every folder called `cuda` look absent to the search.
HIDER = """
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
int access(const char *path, int mode) {
  return strstr(path, "/cuda/") ? -1 : faccessat(AT_FDCWD, path, mode, 0);
}
"""
ROOT = Path(__file__).parents[2]
TRITONS = Path(triton.__file__).parent / "backends/nvidia"
LAYOUTS = {"nvidia": ("cu13", "nvvm/libdevice"), "triton": ("backends/nvidia", "lib")}


def install(folder, package):
    """Lays Triton's own two files out as the package does. Its ptxas leaves a file when it runs."""
    inside, bitcode = LAYOUTS[package]
    root = folder / package / inside
    (root / "bin").mkdir(parents=True)
    (root / bitcode).mkdir(parents=True)
    (root / bitcode / "libdevice.10.bc").symlink_to(TRITONS / "lib/libdevice.10.bc")
    (root / "bin/ptxas").write_text(f'#!/bin/sh\n: > {package}.ran\nexec "$PTXAS" "$@"\n')
    (root / "bin/ptxas").chmod(0o755)


@pytest.mark.parametrize("packages", [[], ["triton"], ["nvidia", "triton"]], ids=str)
def test_wheels_stand_in_for_a_toolkit(packages, tmp_path):
    for package in packages:
        install(tmp_path, package)
    (tmp_path / "hider.c").write_text(HIDER)
    subprocess.run("cc -shared -fPIC hider.c -o hider.so".split(), cwd=tmp_path, check=True)
    environment = {
        "LD_PRELOAD": "./hider.so",
        "PTXAS": str(TRITONS / "bin/ptxas"),
        "PYTHONPATH": str(Path(tilec.__file__).parents[1]),
        "TILEC_BUILD": os.environ.get("TILEC_BUILD", ""),
        "TILEC_CACHE_SIZE": "0",
    }
    command = [sys.executable, "-S", "-B", "-c", PROGRAM, ROOT / "examples/gemm.tile"]
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    if packages:
        assert output.split() == [str(b"\x7fELF")] * 2
    else:
        assert "cannot find the CUDA toolkit's" in output
    assert [path.stem for path in tmp_path.glob("*.ran")] == packages[:1]
