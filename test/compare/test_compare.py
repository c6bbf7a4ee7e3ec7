"""The comparison of two builds overlooks spelling, and nothing else."""

import subprocess

import pytest
from comparison.description import difference
from harness import ROOT, TILEC

DESCRIPTION = """tilec-launch 1
kernel scale
  view x bf16 read [M, cdiv(N, 2)]
  view y bf16 write [M, N]
  scalar step i32
  assert N % 2 == 0
  variant aligned
    grid cdiv(M, 64), 1, 1
    guard x.address % 16 == 0 and step == 1
    let $blocks = min($grid0, $sms)
    cost $blocks * (N + 1)
    launch scale_aligned
      blocks $blocks
      arg tensormap 2 address x.address sizes [N, M] strides [x.stride0 * 2] box [64, 64] swizzle 0
      arg i32 (0 - M) // 8
kernel twice
  view x bf16 write [M, N]
  graph
    temporary $t0 bf16 M * N
    if M > 64
      call scale(x[M, N // 2] strides [x.stride0, 1] at N, $t0[M, N] strides [N, 1], 1)
    end
  end
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("$blocks * (N + 1)", "N * $blocks + $blocks"),
        ("== 0 and step", "== 0\nguard step"),
        ("$blocks", "$workers"),
        ("$t0", "$t7"),
        ("(0 - M) // 8", "-(M // 8)"),
    ],
)
def test_spelling_is_overlooked(old, new):
    assert not difference(DESCRIPTION, DESCRIPTION.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("cdiv(M, 64)", "M // 64"),
        (" and step == 1", ""),
        ("(N + 1)", "(N + 2)"),
        ("x.stride0 * 2", "x.stride0 * 4"),
        ("assert N % 2 == 0", "assert N % 2 == 1"),
        ("variant aligned", "variant other"),
        ("M > 64", "M < 64"),
        ("at N", "at 0"),
        ("bf16 M * N", "bf16 M"),
    ],
)
def test_a_change_of_meaning_is_found(old, new):
    assert difference(DESCRIPTION, DESCRIPTION.replace(old, new))


def test_the_command_names_the_kernels_that_changed(tmp_path):
    """The other builds are this one, with and without a switch that only matmuls obey."""
    for name, flags in (("same", ""), ("other", "--switch wgmma=false")):
        (tmp_path / name / "bin").mkdir(parents=True)
        (tmp_path / name / "bin" / "tilec").write_text(f'#!/bin/sh\nexec "{TILEC}" "$@" {flags}\n')
        (tmp_path / name / "bin" / "tilec").chmod(0o755)
    only = "--only=(examples/add.tile|examples/attention.tile|triton/axpy.0|random/0)@sm_90a"
    command = [ROOT / "scripts/compare", tmp_path / "same", tmp_path / "other", only, "--random=1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "examples/attention.tile@sm_90a: other code; changed attention_" in done.stdout
    assert "add.tile" not in done.stdout
    assert "axpy" not in done.stdout
    assert done.returncode == 1
