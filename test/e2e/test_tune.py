"""`tilec tune` and `--tuning`. On the simulator, costs are counts, so results are exact."""

import os
import re
import shlex
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest
from harness import EXAMPLES, GPUS, SIMULATORS, TILEC, assert_rounded, assert_same, poisoned

SIM = SIMULATORS[0]
VERSION_1 = Path(__file__).with_name("version1.tuning")
ONE_WARP = ("--switch", "warps=1")  # Leaves the constants as the only axes.

# Every choice of WASTE gives the same result, at its own cost.
AXPY = """
    @kernel(grid=(cdiv(N, 64),))
    def axpy(x: f32[N], y: f32[N], WASTE: const = tune({choices})):
        i = program_id(0) * 64
        t = x[i : i + 64]
        for _ in range(abs(WASTE) * N // 64):
            t = maximum(t, x[i : i + 64])
        {extra}
        y[i : i + 64] += t
"""

# Their results show which constant was built in. The version1 files have their fingerprints.
STAMP = """
    @kernel(grid=(cdiv(N, 64),))
    def stamp(y: T[N], T: const = f32, MARK: const = tune(1, 2, 3)):
        i = program_id(0) * 64
        y[i : i + 64] = MARK
"""
TRITON_STAMP = """
    import triton
    import triton.language as tl
    @triton.jit
    def stamp(y, n, MARK: tl.constexpr = 1):
        tl.store(y + n, MARK)
"""


def axpy(choices="9, 4, 0, 6", extra="pass"):
    return AXPY.format(choices=choices, extra=extra)


def tune(tilec, source, *words, device=SIM, **options):
    return tilec("tune", tilec.file(source), *device.flags, "--budget=250", *words, **options)


def podium(result):
    return re.findall(r"^  \d\. .*x  (.*) \(\w+\)$", result.stdout, re.M)


def saved(tilec, name="kernel.tuning"):
    return (tilec.folder / name).read_text()


def test_small_space_is_searched_whole_and_the_winner_is_built_in(tilec, rng):
    result = tune(tilec, axpy(), "N=256", *ONE_WARP)
    assert "count of instructions" in result.stdout and "exhaustive search of 4" in result.stdout
    assert podium(result) == ["WASTE=0", "WASTE=4", "WASTE=6", "WASTE=9", "untuned"]
    assert "  sizes N=256\n  constant WASTE=0\n  switch warps=1\n" in saved(tilec)

    for n, is_tuned in [(256, True), (320, False)]:
        x, y = rng.standard_normal((2, n), np.float32)
        arrays = tilec.run(SIM, axpy(), "--tuning=kernel.tuning", x=x, y=y)
        assert ("variant tuned1" in arrays.stdout) == is_tuned
        assert_same(arrays["y"], x + y)


def test_wrong_choice_is_rejected_by_name_and_no_file_is_touched(tilec, rng):
    for name in "xy":
        np.save(tilec.folder / f"{name}.npy", rng.standard_normal(256, np.float32))
    source = tilec.file(
        axpy(extra="t = where((arange(64) == 63) & (i == 192) & (WASTE == 0), 9, t)")
    )
    before = {path: path.read_bytes() for path in tilec.folder.iterdir()}
    (scratch := tilec.folder / "tmp").mkdir()
    env = os.environ | {"TMPDIR": str(scratch)}
    result = tune(tilec, source, "x=x.npy", "y=y.npy", *ONE_WARP, env=env)
    assert "rejected WASTE=0: wrong result: y[255] is" in result.stdout
    assert podium(result)[0] == "WASTE=4"
    assert {path: path.read_bytes() for path in before} == before
    assert not list(scratch.iterdir())


def test_choice_that_leaves_an_output_unwritten_is_rejected(tilec):
    source = """
        @kernel(grid=(1,))
        def clear(y: f32[64], LENGTH: const = tune(64, 32)):
            y[0:LENGTH] = 0.0
    """
    assert "rejected LENGTH=32: wrong result: y[32]" in tune(tilec, source, *ONE_WARP).stdout


# 1 hangs, 2 faults and 3 does not compile.
UNRULY = """
    @kernel(grid=(1,))
    def unruly(x: f32[N], p: ptr[f32], y: f32[N], HOW: const = tune(0, 1, 2, 3, 4)):
        assert HOW != 3
        t = x[0:64]
        for _ in range(N << (40 if HOW == 1 else 4 if HOW == 0 else 0)):
            t = maximum(t, t * 1.0 - abs(t))
        y[0:64] = t + load(p + (1 << 40 if HOW == 2 else 0))
"""


@pytest.mark.parametrize("device", [SIM, GPUS[0]], ids=str)
def test_it_survives_a_hang_and_a_fault(tilec, device):
    np.save(tilec.folder / "p.npy", np.ones(1, np.float32))
    words = ("N=64", "p=p.npy", "--timeout=2", "-v", *ONE_WARP)
    result = tune(tilec, UNRULY, *words, device=device)
    assert "rejected HOW=1: it hung for 2 s" in result.stdout
    assert re.search("rejected HOW=2: .*(illegal|outside|bounds)", result.stdout)
    assert re.search("skipped HOW=3: .*assert", result.stdout)
    assert podium(result)[0] == "HOW=4"


def test_equal_code_is_measured_once(tilec):
    result = tune(tilec, axpy("4, -4, 0"), "N=64", "-v", *ONE_WARP)
    assert "skipped WASTE=-4: its code is that of WASTE=4" in result.stdout


def test_evolution_is_repeatable_and_keeps_to_its_trials(tilec):
    words = ("N=64", "--trials=10", "-v")
    runs = [
        re.findall("  (?:measured|skipped) .*", result.stdout)
        for jobs in (1, 3)
        if (result := tune(tilec, axpy(), *words, f"--jobs={jobs}", f"-o{jobs}.tuning"))
    ]
    assert "evolutionary search of 28" in result.stdout
    assert runs[0] == runs[1] and len(runs[0]) == 10 + 1


def test_budget_ends_the_search(tilec):
    result = tune(tilec, axpy(), "N=64", "--budget=1e-9")
    assert ": 1 measured, 0 duplicates" in result.stdout
    assert "no settings beat the untuned build" in result.stdout


def test_shapes_merge_into_the_file(tilec):
    (tilec.folder / "kernel.tuning").write_text(kept := VERSION_1.read_text() + "# The end.\n")
    source = axpy("4, 0")
    tune(tilec, source, "--shape=N=64", "--shape=N=128", *ONE_WARP)
    tune(tilec, source, "--shape=N=64", "--switch=warps=2")
    text = saved(tilec)
    assert text.startswith(kept)
    entries = re.findall(r"sizes (\S+)\n  constant WASTE=0\n  switch (\S+)", text)
    assert entries == [("N=64", "warps=2"), ("N=128", "warps=1")]


def test_a_triton_entry_is_for_its_own_signature(tilec):
    np.save(tilec.folder / "x.npy", np.arange(100, dtype=np.float32))
    source = EXAMPLES / "triton" / "softmax.py"
    start = ("--grid=rows", "--num-warps=8", "--signature")
    call = ("x=x.npy", "y=x.npy", "rows=1", "columns=100", "--search=warps=1")
    for block in (128, 256):
        tune(tilec, source, *start, f"*fp32, *fp32, i32, i32, {block}", *call)
    assert saved(tilec, "softmax.tuning").count("switch warps=1") == 2
    for block, is_tuned in [(128, True), (8192, False)]:
        words = (*start, f"*fp32,*fp32,i32,i32,{block}", "--tuning=softmax.tuning", "-ok.ptx")
        assert ("has no entry" not in tilec("compile", source, *words).stderr) == is_tuned
        assert ("tuned1" in (tilec.folder / "k.ptx").read_text()) == is_tuned


def test_simultaneous_runs_lose_no_entry(tilec):
    command = [TILEC, "tune", tilec.file(axpy("4, 0")), *SIM.flags, *ONE_WARP]
    sizes = [f"N={64 * n}" for n in range(1, 5)]
    runs = [subprocess.Popen([*command, size], cwd=tilec.folder) for size in sizes]
    assert [run.wait() for run in runs] == [0] * 4
    assert sorted(re.findall("sizes (.*)", saved(tilec))) == sorted(sizes)


@pytest.mark.parametrize("device", [*SIMULATORS, GPUS[0]], ids=str)
def test_gemm(tilec, device, rng):
    source, (m, n, k) = EXAMPLES / "gemm_nt.tile", (48, 128, 256)
    words = (f"--shape=M={m},N={n},K={k}", "-DT=f16", "-DOUT=f16")
    result = tune(tilec, source, *words, "--trials=8", "-ogemm.tuning", device=device)
    assert " 0 rejected" in result.stdout and len(podium(result)) >= 2
    a, b = (rng.standard_normal((rows, k)).astype(np.float16) for rows in (m, n))
    arrays = tilec.run(
        device, source, "--tuning=gemm.tuning", *words[1:], a=a, b=b, c=poisoned((m, n), "f16")
    )
    assert ("variant tuned1" in arrays.stdout) == ("saved in" in result.stdout)
    assert_rounded(arrays["c"], a.astype(np.float64) @ b.astype(np.float64).T, slack=2e-6 * k)


@pytest.mark.parametrize("device", [SIM, GPUS[0]], ids=str)
@pytest.mark.parametrize(
    "first", ["pass", "while atomic_add(turn[0], 0) < program_id(0): pass"], ids=["sums", "waits"]
)
def test_programs_that_cooperate_are_all_interpreted(tilec, device, first):
    source = f"""
        @kernel(grid=(M,))
        def relay(turn: i32[1], y: f32[M]):
            {first}
            y[program_id(0)] = 1
            atomic_add(turn[0], 1)
    """
    np.save(tilec.folder / "turn.npy", np.zeros(1, np.int32))
    result = tune(tilec, source, "M=40", "turn=turn.npy", *ONE_WARP, device=device)
    assert "1 measured" in result.stdout and " 0 rejected" in result.stdout


def test_a_sample_of_programs_vouches_for_a_large_grid(tilec):
    result = tune(tilec, axpy("1, 0"), f"N={40 * 64}", *ONE_WARP)
    assert podium(result)[0] == "WASTE=0" and " 0 rejected" in result.stdout


def test_defaults_must_agree_with_the_interpreter(tilec):
    source = """
        @kernel(grid=(1,))
        def short(a: f32[64, 64], c: f32[64, 64]):
            c[0:64, 0:64] = dot(a[0:64, 0:64], a[0:64, 0:64], precision="tf32")
    """
    assert "give --tolerance" in tune(tilec, source, "--trials=1", status=1).stderr
    tune(tilec, source, "--trials=1", "--tolerance=0.01")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--shape=N=64", "--shape=Q=1"], 1, "no parameter or dimension 'Q'"),
        (["--shape=N=64", "--shape=N=0x40"], 1, "would share one entry"),
        (["N=64", "--switch=warps=1", "--search=warps=2"], 2, "both --switch and --search"),
        (["--shape=N"], 1, "--shape takes NAME=VALUE"),
        ([], 1, "'N'"),
        (["N=64", "--search=warps=3"], 1, "power of two"),
        (["N=64", "--switch=speed=9"], 1, "speed=9"),
        (["N=64", "-o", "kernel.tile"], 1, "not a tuning file"),
        (["N=64", "-o", "no/such.tuning"], 1, "cannot write 'no/such.tuning'"),
        (["N=64", "--device=interpreter"], 2, "gpu, cpu or sim"),
        (["N=64", "--budget=0"], 2, "above 0"),
        (["N=64", "--check"], 2, "an option of 'tilec run'"),
    ],
)
def test_bad_input_is_refused_before_any_work(tilec, words, status, message):
    result = tune(tilec, axpy(), *words, status=status)
    assert message in result.stderr and not result.stdout
    assert os.listdir(tilec.folder) == ["kernel.tile"]


@pytest.mark.parametrize("tuning", sorted(EXAMPLES.glob("*.tuning")), ids=lambda path: path.name)
def test_shipped_tuning_fits_the_examples(tilec, tuning):
    entries = re.findall(r"^kernel (\w+)$(.*?)^end$", tuning.read_text(), re.M | re.S)
    builds = {(kernel, *re.findall("define (.*)", body)) for kernel, body in entries}
    assert builds
    for kernel, *definitions in builds:
        words = [f"-D{definition}" for definition in definitions]
        source = EXAMPLES / f"{kernel}.tile"
        assert not tilec("compile", source, *words, "--tuning", tuning, "-oout.mlir").stderr


class TestFile:
    def marks(self, tilec, n, source=STAMP, tuning=VERSION_1, type_name="i32"):
        words = (*SIM.flags, f"N={n}", f"-DT={type_name}", "--tuning", tuning, "--save=y=y.npy")
        result = tilec("run", tilec.file(source), *words)
        return set(np.load(tilec.folder / "y.npy").tolist()), result.stderr

    @pytest.mark.parametrize(("n", "mark"), [(256, 3), (4096, 2), (4100, 1)])
    def test_version_1(self, tilec, n, mark):
        assert self.marks(tilec, n) == ({mark}, "")

    @pytest.mark.parametrize(("signature", "mark"), [("*i32,i32", 3), ("*i32, i64", 1)])
    def test_version_1_for_triton(self, tilec, signature, mark):
        tuning = VERSION_1.with_name("version1-triton.tuning")
        flags = ("--signature", signature, "--grid=1", "--tuning", tuning)
        source = tilec.file(TRITON_STAMP, "stamp.py")
        assert tilec.run(SIM, source, *flags, y=poisoned(1, "i32"), n=0)["y"] == [mark]

    def test_an_entry_leaves_other_sizes_their_own_grid(self, tilec):
        source = """
            @kernel(grid=(N // B,))
            def stamp(y: T[N], T: const = f32, B: const = tune(32, 1024)):
                i = program_id(0) * B
                y[i : i + B] = 7
        """
        tune(tilec, source, "N=2048", "-DT=i32", *ONE_WARP)
        assert "constant B=1024" in saved(tilec)
        assert self.marks(tilec, 64, source, "kernel.tuning") == ({7}, "")

    @pytest.mark.parametrize("ending", [b"\r\n", b"\r"])
    def test_comments_and_line_endings_change_nothing(self, tilec, ending):
        source = "# New.\n\n" + textwrap.dedent(STAMP).replace("* 64\n", "* 64  # Why.\r\n")
        tuning = tilec.folder / "windows.tuning"
        tuning.write_bytes(b"\xef\xbb\xbf" + VERSION_1.read_bytes().replace(b"\n", ending))
        assert self.marks(tilec, 256, source, tuning) == ({3}, "")

    def test_changed_source_is_noticed(self, tilec):
        marks, errors = self.marks(tilec, 256, STAMP.replace("= MARK", "= MARK + 10"))
        assert marks == {11} and "has changed since it was tuned, so 2 entries" in errors

    def test_other_definitions_are_not_covered(self, tilec):
        marks, errors = self.marks(tilec, 256, type_name="f32")
        assert marks == {1} and "has no entry for" in errors

    @pytest.mark.parametrize(
        ("old", "new", "message"),
        [
            ("tuning 1", "tuning 2", ":1: the file has version 2"),
            ("tilec-tuning 1", "{}", ":1: not a tuning file"),
            ("sizes\nend", "sizes", ":25: the file is cut short"),
            ("N=256", "N=256 or 1", ":16: a size is NAME=SIZE"),
            ("N=256", "N=9..3", ":16: a size is NAME=SIZE"),
            ("N=256", "Q=256", ":12: kernel 'stamp' has no dimension 'Q'"),
            ("warps=2", "warps=3", ":12: the entry has a bad switch"),
            ("constant MARK=3", "constant MARK", ":17: 'constant' takes NAME=VALUE"),
            ("  target sm_80\n", "", ":25: the entry has no 'target'"),
            ("note", "memo", ":19: expected target"),
            ("\nkernel another", "\0kernel another", ":20: the file is damaged"),
        ],
    )
    def test_damage_is_refused_with_its_place(self, tilec, old, new, message):
        (tilec.folder / "bad.tuning").write_text(VERSION_1.read_text().replace(old, new, 1))
        words = ("-DT=i32", "--tuning=bad.tuning", "-oout.tmod")
        result = tilec("compile", tilec.file(STAMP), *words, status=1)
        assert f"bad.tuning{message}" in result.stderr
        assert not (tilec.folder / "out.tmod").exists()


class TestPropose:
    def propose(self, tilec, *answers):
        """Each answer is an expression of `source`. The briefs are left as brief1 and so on."""
        script = f"""
            import sys
            brief = sys.stdin.read()
            number = int(brief.split("round ")[1].split()[0])
            open(f"brief{{number}}", "w").write(brief)
            source = brief.split("\\nsource\\n", 1)[1]
            print(eval(({list(answers)!r} + ["''"])[number - 1]))
        """
        command = shlex.join([sys.executable, str(tilec.file(script, "my proposer.py"))])
        source = axpy("9, 4", "pass  # $(touch spoilt) `touch spoilt`")
        words = ("N=128", *ONE_WARP, "--proposals=9", "--propose", command)
        return textwrap.dedent(source).lstrip("\n"), tune(tilec, source, *words)

    def test_rewrites_pass_the_same_check(self, tilec):
        (tilec.folder / "axpy.proposed-1.tile").write_text("mine")
        source, result = self.propose(
            tilec,
            "source.replace('+= t', '+= t * 2')",
            "source.replace('pass', 'pass pass')",
            "source.replace('    i =', '    assert N == 128\\n    i =')",
            "source.replace('abs(WASTE)', '0')",
        )
        assert "rejected proposal 1: wrong result" in result.stdout
        assert "rejected proposal 2: proposal.tile:7:" in result.stdout
        assert "rejected proposal 3: its parameters or assertions differ" in result.stdout
        assert podium(result)[:2] == ["proposal 4", "WASTE=4"]
        assert saved(tilec, "axpy.proposed-2.tile") == source.replace("abs(WASTE)", "0") + "\n"
        assert saved(tilec, "axpy.proposed-1.tile") == "mine"
        assert saved(tilec, "kernel.tile") == source and "WASTE=4" in saved(tilec)

        assert saved(tilec, "brief1").startswith("tilec-propose 1\nround 1 of 9\ncall axpy N=128\n")
        assert saved(tilec, "brief1").endswith(source)
        assert "rejected proposal 1\n  wrong result" in saved(tilec, "brief2")
        assert "range(0 * N" in saved(tilec, "brief5")
        assert not {"brief6", "spoilt"} & set(os.listdir(tilec.folder))

    @pytest.mark.parametrize(
        ("command", "message"), [("exit 3", "ended with exit status 3"), ("yes", "wrote more")]
    )
    def test_a_failing_command_loses_nothing(self, tilec, command, message):
        result = tune(tilec, axpy("4, 0"), "N=64", *ONE_WARP, "--propose", command)
        assert message in result.stderr and "WASTE=0" in saved(tilec)

    def test_interrupt_saves_what_is_known(self, tilec):
        words = ["--shape=N=64", "--shape=N=128", "--propose=touch asked; sleep 300"]
        command = [TILEC, "tune", tilec.file(axpy("4, 0")), *SIM.flags, *ONE_WARP, *words]
        with subprocess.Popen(command, cwd=tilec.folder) as run:
            while not (tilec.folder / "asked").exists() and run.poll() is None:
                time.sleep(0.01)
            run.send_signal(signal.SIGINT)
        assert run.returncode == 1
        assert re.findall("sizes (.*)", saved(tilec)) == ["N=64"]
