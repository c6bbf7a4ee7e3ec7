"""One program for every device, and the commands on the CPU. test/runtime/cpu has the threads."""

import os
import re
import shlex
import sys

import numpy as np
import pytest
from harness import BUILD, CPU, EXAMPLES, ROOT, assert_same, gpu_major, poisoned
from projects import call

SUMS = """
@kernel(grid=(cdiv(N, 64),))
def sums(x: f32[N], y: f32[N], total: f32[1], RACES: const = False):
    i = program_id(0) * 64
    y[i : i + 64] = 2 * x[i : i + 64]
    if RACES:
        total[0] += sum(x[i : i + 64])
    else:
        atomic_add(total[0], sum(x[i : i + 64]))
"""

PROGRAM = r"""
#include "sums.h"
#include <stdio.h>
#define MUST(call) if (call) return printf("%s\n", tilecErrorMessage()), 1

int main(int argc, char **argv) {
  enum { N = 70001 };
  static float host[N], got[2];
  float *x, *y, *total;
  for (int i = 0; i < N; i++)
    host[i] = (float)(i % 5);
  TilecDeviceInfo info;
  MUST(tilecDeviceInfo(&info));
  MUST(tilecAlloc(sizeof host, (void **)&x));
  MUST(tilecAlloc(sizeof host, (void **)&y));
  MUST(tilecAlloc(sizeof *total, (void **)&total));
  MUST(tilecCopyToDevice(NULL, x, host, sizeof host));
  MUST(tilecFill(NULL, total, 0, sizeof *total));
  MUST(tile_sums(NULL, tilecView1(argc > 1 ? host : x, N), tilecView1(y, N), tilecView1(total, 1)));
  MUST(tilecCopyToHost(NULL, got, y + N - 2, sizeof *got));
  MUST(tilecCopyToHost(NULL, got + 1, total, sizeof *got));
  printf("device %d: %g %g\n", info.kind, got[0], got[1]);
}
"""
RIGHT = "device {}: 8 140000\n"
GPU, ON_CPU, SIM = range(3)
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def link(tilec, *flags):
    """A program that has the runtime linked in, and no other part of tilec."""
    tilec("compile", tilec.file(SUMS), "-o", "sums.c", *flags)
    files = [tilec.file(PROGRAM, "main.c"), "sums.c", BUILD / "lib/libtilec.a"]
    call("cc", *files, f"-I{ROOT}/runtime/include", "-pthread", "-ldl", cwd=tilec.folder)
    return tilec.folder / "a.out"


def test_one_program_runs_on_each_device(tilec):
    program = link(tilec, "--target=gpu", "--target=cpu")
    assert not re.search("tilec|LLVM|libm", call("ldd", program))
    assert call(program, TILEC_DEVICE="cpu") == RIGHT.format(ON_CPU)
    assert call(program, "host memory", TILEC_DEVICE="cpu") == RIGHT.format(ON_CPU)
    assert call(program, TILEC_DEVICE="auto") == RIGHT.format(GPU if gpu_major() else ON_CPU)
    assert call(program, TILEC_DEVICE="auto", **NO_GPU) == RIGHT.format(ON_CPU)
    assert "TILEC_DEVICE=cpu runs" in call(program, status=1, **NO_GPU)

    simulated = {"TILEC_DEVICE": "sim", "PATH": f"relative::{BUILD}/bin"}
    assert call(program, **simulated) == RIGHT.format(SIM)
    assert re.search("'x' is at .* in host memory", call(program, "host", status=1, **simulated))
    assert "TILEC_SEED must be" in call(program, status=1, TILEC_SEED="-1", **simulated)
    missing = call(program, status=1, TILEC_DEVICE="sim", PATH="", LD_LIBRARY_PATH="")
    assert "cannot load libtilec-simulator.so" in missing


def test_a_default_module_links_nothing_of_the_cpu_and_is_checked_for_races(tilec):
    program = link(tilec, "-DRACES=True")
    assert not re.search("tilecCpu|runGrid|pthread_create", call("nm", program))
    assert "--target cpu" in call(program, status=1, TILEC_DEVICE="cpu")
    assert re.search("no GPU.*--target cpu", call(program, status=1, TILEC_DEVICE="auto", **NO_GPU))
    report = call(program, status=1, TILEC_DEVICE="sim", LD_LIBRARY_PATH=BUILD / "lib")
    assert "kernel.tile:6:" in report and "race" in report


POKE = "@kernel(grid=1)\ndef poke(p: ptr[i32], at: i64):\n    store(p + at, 1)"
POKING_GRAPH = f"{POKE}\n@graph\ndef pokes(p: i32[N], at: i64):\n    poke(p, at)"


@pytest.mark.parametrize("source, kernel", [(POKE, "poke"), (POKING_GRAPH, "pokes")])
def test_raw_pointers_are_interpreted_unless_the_cpu_is_named(tilec, source, kernel):
    p = np.zeros(4, np.int32)
    assert_same(tilec.run(CPU, source, p=p, at=2)["p"], [0, 0, 1, 0])
    words = ["run", tilec.file(source), f"--kernel={kernel}", "p=p.npy"]
    hidden = os.environ | NO_GPU | {"TILEC_DEVICE": "cpu"}  # That is for other programs.
    assert "interpreter (the reference; there is no GPU, and it checks raw pointers" in (
        tilec(*words, "at=2", env=hidden).stdout
    )
    for flags in [[], ["--device=cpu", "--check"]]:
        error = tilec(*words, f"at={1 << 40}", *flags, status=1, env=hidden).stderr
        assert "kernel.tile:3:" in error


def test_a_compiled_module_runs_on_the_cpu(tilec):
    source = tilec.file(SUMS)
    tilec("compile", source, "--target=sm_80", "--target=cpu", "-o", "both.tmod")
    words = ["N=1000", "--reference", source, "--threads=3", "--time"]
    printed = tilec("run", "both.tmod", *words, env=os.environ | NO_GPU).stdout
    assert re.search(r"ran on cpu \(.*, 3 threads; there is no GPU.*\ntime: [\d.]+ us", printed)
    assert printed.count(": ok") == 2
    tilec("compile", source, "--target=sm_80", "-o", "gpu.tmod")
    assert "--target cpu" in tilec("run", "gpu.tmod", "N=1", "--device=cpu", status=1).stderr


@pytest.mark.parametrize(
    "words, message",
    [
        ("run N=1 --device=cpu --target=sm_80", "needs a CPU's target, not 'sm_80'"),
        ("run N=1 --device=sim --target=aarch64", "'aarch64' needs --device cpu"),
        ("compile --target=cpu -o k.cubin", "a .cubin is for a GPU"),
        ("compile -o k.s", "give --target cpu"),
    ],
)
def test_targets_must_suit_devices_and_files(tilec, words, message):
    command, *rest = words.split()
    assert message in tilec(command, tilec.file(SUMS), *rest, status=2).stderr


def test_explain(tilec):
    words = ["explain", EXAMPLES / "gemm.tile", "-DT=f32", "M=200", "N=100", "K=50"]
    printed = tilec(*words, "--target=cpu", "--threads=1", "--svg=k.svg").stdout
    assert re.search(r"dot: \d+x\d+, \d+ deep, by a register kernel", printed)
    assert re.search(r"[1-9]\d* bytes of workspace", printed)
    assert re.search(r"roofline on .*, with 1 thread\n  2.0\d*e\+06 operations", printed)
    assert re.search(r"measured [\d.]+ us: [\d.]+ GFLOP/s", printed)
    assert "warp" not in printed + (tilec.folder / "k.svg").read_text()


SLOW = """
@kernel(grid=(cdiv(N, 64),))
def slow(x: f32[N], y: f32[N], HOW: const = tune(200, 1, 2, 0)):
    i = program_id(0) * 64
    t = x[i : i + 64]
    for _ in range(N << 50 if HOW == 1 else HOW * N):
        t = maximum(t, t - abs(t))
    y[i : i + 64] = t + (HOW == 2)
"""


def test_tune_and_propose(tilec, rng):
    """The winner does thousands of times less work, so no load on the machine hides it."""
    rewrite = "print(open(0).read().split('\\nsource\\n')[1].replace('y[i :', 'y[i + 1 : 1 +'))"
    proposer = ["--proposals=1", "--propose", shlex.join([sys.executable, "-c", rewrite])]
    source = tilec.file(SLOW)
    flags = [*CPU.flags, "--budget=250", "--timeout=2", *proposer]
    printed = tilec("tune", source, "N=64", *flags).stdout
    assert "rejected HOW=1: it hung" in printed and "rejected HOW=2: wrong result" in printed
    assert "rejected proposal 1: wrong result" in printed
    assert "constant HOW=0" in (tilec.folder / "kernel.tuning").read_text()
    x = rng.standard_normal(64, np.float32)
    got = tilec.run(CPU, source, "--tuning=kernel.tuning", x=x, y=poisoned(64, "f32"))
    assert got.variant.startswith("tuned1")
    assert_same(got["y"], x)
