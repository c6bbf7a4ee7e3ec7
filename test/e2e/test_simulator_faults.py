"""The simulator catches what is taken out of correct IR, and finds no fault in the examples."""

import re
import subprocess

import numpy as np
import pytest
from harness import BUILD, EXAMPLES, TARGETS

GEMM = EXAMPLES / "gemm.tile"
SIZES = ["M=128", "N=256", "K=512"]

READ_BACK = """
    @kernel(grid=(1,), warps=4)
    def shift(x: f32[512], spare: u8[1024], y: f64[512]):
        spare[0:512] = x[0:512]
        y[0:512] = spare[256:768]
"""


class Lowered:
    """A kernel's IR, to edit and then to run against the source."""

    def __init__(self, tilec, source, *switches, to_llvm=False):
        self.tilec, self.source = tilec, tilec.file(source)
        tilec("compile", self.source, "-o", "source.mlir", *switches)
        command = [BUILD / "bin" / "tilec-opt", "source.mlir", "--mlir-print-debuginfo"]
        if to_llvm:
            command.append("--tile-lower")
        else:
            # Every pass that --tile-lower would run, but the last.
            steps = subprocess.check_output(
                [*command, "--tile-lower", "--dump-pass-pipeline", "-o", "all.mlir"],
                cwd=tilec.folder,
                stderr=subprocess.STDOUT,
                text=True,
            )
            command += [f"--{name}" for name in re.findall(r"(?<![-\w])tile-[-a-z]+", steps)]
        self.text = subprocess.check_output(command, cwd=tilec.folder, text=True)

    def run(self, text, *words, status):
        path = self.tilec.file(text, "edited.mlir")
        flags = ["--device=sim", "--reference", self.source]
        return self.tilec("run", path, *flags, *words, status=status)

    def fault(self, pattern, replacement, *words, count=0):
        """What a run reports after the edit, having passed before it."""
        self.run(self.text, *words, status=0)
        edited, edits = re.subn(pattern, replacement, self.text, count=count)
        assert edits
        result = self.run(edited, *words, status=1)
        return result.stdout + result.stderr


BARRIER = r" *tile\.barrier.*\n"


@pytest.mark.parametrize("target", TARGETS)
def test_a_missing_barrier_round_shared_memory(tilec, target):
    ir = Lowered(tilec, GEMM, f"--target={target}", "--switch=aligned=0", "--switch=repack=0")
    report = ir.fault(BARRIER, "", *SIZES)
    assert re.search(r"gemm\.tile:7:\d+: race at byte \d+ of shared memory", report)


def test_a_missing_barrier_round_global_memory(tilec):
    report = Lowered(tilec, READ_BACK).fault(BARRIER, "")
    assert re.search(r"kernel\.tile:4:\d+: (earlier )?read in block", report)
    assert re.search(r"kernel\.tile:3:\d+: (earlier )?write in block", report)


def test_a_missing_wait_for_wgmma(tilec):
    report = Lowered(tilec, GEMM).fault(r"(tile\.mma_wait .* pending) 0", r"\1 1", *SIZES)
    assert re.search(r"gemm\.tile:\d:\d+: register in flight", report)


def test_a_slot_released_before_its_wgmma_ends(tilec):
    report = Lowered(tilec, GEMM).fault(r"(tile\.mma_wait .* pending) 1", r"\1 2", *SIZES)
    assert re.search(r"gemm\.tile:7:\d+: race", report)


def test_a_slot_that_is_never_released(tilec):
    report = Lowered(tilec, GEMM).fault(r" *tile\.ring_release.*\n", "", *SIZES)
    assert "deadlock" in report and re.search(r"gemm\.tile:\d+:\d+: .*mbarrier", report)


def test_a_missing_wait_for_cp_async(tilec):
    ir = Lowered(tilec, GEMM, "--target=sm_80", to_llvm=True)
    report = ir.fault(r".*cp\.async\.wait[._]group.*\n", "", *SIZES)
    assert re.search(r"gemm\.tile:7:\d+: race", report)


def test_a_missing_proxy_fence(tilec):
    report = Lowered(tilec, GEMM, to_llvm=True).fault(r".*fence\.proxy.*\n", "", *SIZES)
    assert re.search(r"gemm\.tile:8:\d+: missing proxy fence", report)


def test_a_slot_that_is_freed_while_its_loads_may_be_under_way(tilec):
    # f64 operands reach mma.sync by ld.shared. Two slots make the ring come round.
    source = """
        @kernel(grid=(1,), stages=2)
        def product(a: f64[64, K], b: f64[64, K], c: f64[64, 64]):
            acc = zeros((64, 64), f64)
            for k in range(0, K, 16):
                acc += a[:, k : k + 16] @ b[:, k : k + 16].T
            c[:, :] = acc
    """
    ir = Lowered(tilec, source, "--switch=tma_store=0", "--switch=split=1", to_llvm=True)
    report = ir.fault(r".*fence\.proxy.*\n", "", "K=64")
    assert "missing proxy fence" in report and "this write follows a read" in report


def test_a_swizzle_that_only_the_reader_expects(tilec):
    # Every access is legal, so it is the comparison that fails.
    report = Lowered(tilec, GEMM, to_llvm=True).fault("swizzle 128", "swizzle 0", *SIZES)
    assert "elements of 'c' are wrong" in report


def test_no_swizzle_at_all_shows_as_bank_conflicts(tilec):
    ir = Lowered(tilec, GEMM, "--target=sm_80")
    plain = re.sub(r"swizzle = \d+", "swizzle = 16", ir.text)
    assert "bank conflicts: none" in ir.run(ir.text, *SIZES, "--profile", status=0).stdout
    printed = ir.run(plain, *SIZES, "--profile", status=0).stdout
    assert re.search(r"bank conflicts: \d+ excess wavefronts at .*gemm\.tile:7", printed)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.tile")), ids=lambda path: path.stem)
def test_the_examples_have_no_bank_conflicts(tilec, example, target):
    shapes = re.findall(r"\w: \w+\[([\w, ]+)\]", example.read_text())
    names = set(re.findall(r"[A-Z]\w*", " ".join(shapes)))
    size = 512 if example.stem == "mxfp4" else 256  # So that its scales fill whole vectors.
    names -= set(re.findall(r"(\w+): const", example.read_text()))
    sizes = [f"{name}={2 if name in 'BHG' else size}" for name in names]
    words = ["run", example, "--device=sim", f"--target={target}", "--profile", *sizes]
    np.save(tilec.folder / "indices.npy", np.arange(256))
    words += [f"{name}=indices.npy" for name in re.findall(r"(\w+): i32\[", example.read_text())]
    for kernel in re.findall(r"@kernel.*\ndef (\w+)", example.read_text()) or [example.stem]:
        printed = tilec(*words, f"--kernel={kernel}").stdout
        assert re.search(r"variant \w*aligned", printed)
        assert "bank conflicts: none" in printed


def test_the_profile_counts_each_instruction_on_its_line(tilec):
    source = """
        @kernel(grid=(1,))
        def steps(x: f32[N], y: f32[N]):
            t = x[0:512]
            for i in range(N):
                t = sin(t)
            y[0:512] = t
    """
    printed = tilec("run", tilec.file(source), "N=16", "--device=sim", "--profile").stdout
    lines = re.findall(r"^ +(\d+) +[\d.]+% +\d+ \| +(.*)", printed, re.M)
    assert max(lines, key=lambda line: int(line[0]))[1] == "t = sin(t)"
    by_instruction = re.findall(r"^ +(\d+) [a-z]", printed, re.M)
    assert sum(int(count) for count, _ in lines) == sum(map(int, by_instruction))
