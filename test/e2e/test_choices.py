"""A choice of tune(...) runs only for the calls where it covers the default's work."""

import re
import textwrap

import numpy as np
import pytest
from harness import INTERPRETER, SIMULATORS, assert_same, poisoned
from tunings import fingerprint_of

SIM = SIMULATORS[1]

SUMS = """
def whole(size, block):
    return size // block

@kernel(grid=({grid},))
def sums(x: i32[N], y: i32[N], B: const = tune(32, 64)):
    LOG = 5 if B == 32 else 6
    total = zeros((B,), i32)
{body}
"""
COPY = "i = program_id(0) * B\ny[i : i + B] = x[i : i + B]"
ADD = "    total += x[{0} : {0} + B]\n"
END = "y[program_id(0)] = sum(total)"


def by_start(header, after=""):
    return f"{header}:\n{ADD.format('k')}{after}{END}"


def by_number(bounds):
    return f"for k in range({bounds}):\n{ADD.format('k * B')}{END}"


# Each rounds N to whole blocks, so both choices agree at 192, but not at 160.
ROUNDING = {
    "grid": ("N // B", COPY),
    "grid, by a helper": ("whole(N, B) * 1", COPY),
    "grid, with a spare program that returns": (
        "cdiv(N, B)",
        f"if program_id(0) >= N // B:\n    return\n{COPY}",
    ),
    "quotient": (1, by_number("N // B")),
    "shift": (1, by_number("N >> LOG")),
    "floats": (1, by_number("int(floor(N / B))")),
    "clamped": (1, by_number("max(whole(N, B), 1)")),
    "last start": (1, by_number("(N - B) // B + 1")),
    "backwards": (1, by_number("N // B - 1, -1, -1")),
    "local": (1, "end = N // B\nend *= B\n" + by_start("for k in range(0, end, B)")),
    "branch": (1, "end = 0\nif N > 7:\n    end = N // B\n" + by_number("end")),
    "remainder": (1, by_start("for k in range(0, N - N % B, B)")),
    "mask": (1, by_start("for k in range(0, N & ~(B - 1), B)")),
    "limit": (1, by_start("for k in range(0, N - B + 1, B)")),
    "falling": (1, by_start("for k in range(N - B, -1, -B)")),
    "while": (1, "k = 0\n" + by_start("while k + B <= N", "    k += B\n")),
    "rest": (1, "k, r = 0, N\n" + by_start("while r >= B", "    k, r = k + B, r - B\n")),
    "break": (
        1,
        f"for k in range(0, N, B):\n    if k + B > N:\n        break\n{ADD.format('k')}{END}",
    ),
    "shortened cdiv": (1, by_number("cdiv(N - B + 1, B)")),
    "while, past the limit": (1, "k = 0\n" + by_start("while k < N - 128", "    k += B\n")),
    "in a view": (1, "x = view(x[:])\n" + by_start("for k in range(0, N - 128, B)")),
    "slice": (1, "y[0] = sum(x[0 : N // B * B])"),
    "step past the limit": (1, by_start("for k in range(0, N - 128, B)")),
    "parts": (2, "p = program_id(0) * (N // 3)\n" + by_start("for k in range(p, p + N - 128, B)")),
}

# These cover everything, whatever the block.
COVERING = {
    "cdiv": ("cdiv(N, B)", COPY),
    "cdiv, written out": ("(N + B - 1) // B", COPY),
    "one more": ("(N - 1) // B + 1", COPY),
    "to the edge": (1, by_start("for k in range(0, N, B)")),
    "while, to the edge": (1, "k = 0\n" + by_start("while k < N", "    k += B\n")),
    "to a view's edge": (1, "x = view(x[: N - 9])\n" + by_start("for k in range(0, N - 9, B)")),
    "falling from cdiv": (1, by_start("for k in range((cdiv(N, B) - 1) * B, -1, -B)")),
    "masked": (
        1,
        "for k in range(0, N - 9, B):\n"
        f"    total += where(k + arange(B) < N - 9, x[k : k + B], 0)\n{END}",
    ),
    "with a tail": (
        1,
        f"end = N // B * B\nfor k in range(0, end, B):\n{ADD.format('k')}"
        + by_start("for k in range(end, N, B)"),
    ),
    "persistent": (
        2,
        "for i in range(program_id(0), cdiv(N, B), 2):\n    y[i * B : i * B + B] = 1",
    ),
    "an untuned divisor": ("N // 64", "y[program_id(0)] = sum(x[0 : N % 7]) + sum(total)"),
}


def entry(tilec, source, *lines, name="kernel.tile"):
    """Writes a tuning file whose one entry covers every call."""
    text = (tilec.folder / tilec.file(source, name)).read_text()
    head = [
        "tilec-tuning 1",
        "kernel sums",
        f"source {fingerprint_of(text)}",
        f"target {SIM.target}",
    ]
    (tilec.folder / "all.tuning").write_text("\n".join([*head, "sizes", *lines, "end\n"]))
    return "--tuning=all.tuning"


def takes_the_choice(tilec, form, n, fixes_size=False):
    """Whether a call takes B=64 from a tuning file. Its result must be the default's."""
    grid, body = form
    source = SUMS.format(grid=grid, body=textwrap.indent(body, "    "))
    flags = [f"-DN={n}"] if fixes_size else []
    tuning = entry(tilec, source, "constant B=64", *(f"define {flag[2:]}" for flag in flags))
    arrays = {"x": np.arange(1, n + 1, dtype=np.int32), "y": poisoned(n, "i32")}
    got = tilec.run(SIM, source, tuning, "--switch=aligned=false", *flags, **arrays)
    assert_same(got["y"], tilec.run(INTERPRETER, source, *flags, **arrays)["y"])
    return got.variant.startswith("tuned1")


@pytest.mark.parametrize("name", ROUNDING)
def test_a_choice_that_rounds_takes_only_whole_blocks(tilec, name):
    assert not takes_the_choice(tilec, ROUNDING[name], 160)
    assert takes_the_choice(tilec, ROUNDING[name], 192)


@pytest.mark.parametrize("name", ["grid", "shift", "limit", "floats"])
def test_a_size_that_is_a_constant_is_rounded_too(tilec, name):
    assert not takes_the_choice(tilec, ROUNDING[name], 160, fixes_size=True)
    assert takes_the_choice(tilec, ROUNDING[name], 192, fixes_size=True)


@pytest.mark.parametrize("name", COVERING)
def test_a_choice_that_covers_everything_takes_any_size(tilec, name):
    assert takes_the_choice(tilec, COVERING[name], 171, fixes_size="cdiv" in name)


def test_a_bound_that_shows_the_block_has_no_other_choice(tilec):
    assert not takes_the_choice(tilec, (1, by_number("N // B - 1")), 192)


@pytest.mark.parametrize(
    "grid, trips, size",
    [
        ("n // B", "1", "i32"),
        ("lambda meta: (meta['n'] // meta['B'],)", "1", "i32"),
        ("B // B", "n // B", ""),
    ],
)
def test_tritons_configs(tilec, grid, trips, size):
    source = f"""
    import triton
    import triton.language as tl
    @triton.autotune([triton.Config(dict(B=32)), triton.Config(dict(B=64))], key=["n"])
    @triton.jit
    def sums(y, n{"" if size else ": tl.constexpr"}, B: tl.constexpr):
        trips = {trips}
        for k in range(trips):
            tl.store(y + (tl.program_id(0) + k) * B + tl.arange(0, B), 1)
    """
    for n in (160, 192):
        signature = f"*i32,{size or n}"
        tuning = entry(
            tilec, source, f"signature {signature}", "constant TRITON_CONFIG=1", name="k.py"
        )
        flags = [tuning, f"--signature={signature}", f"--grid={grid}", *[f"n={n}"] * bool(size)]
        got = tilec.run(SIM, tilec.folder / "k.py", *flags, y=poisoned(n, "i32"))
        assert (got["y"] == 1).all() and got.variant.startswith("tuned1") == (n == 192)


@pytest.mark.parametrize("block", [16, 64])
def test_blocks_before_a_causal_diagonal_must_end_at_it(tilec, block):
    source = f"""
    import triton
    import triton.language as tl
    @triton.autotune([triton.Config(dict(B=32)), triton.Config(dict(B={block}))], key=[])
    @triton.jit
    def sums(x, y, n, B: tl.constexpr):
        blocks, total = tl.make_block_ptr(x, (n,), (1,), (0,), (B,), (0,)), 0
        for _ in range(0, tl.program_id(0) * 32, B):
            total += tl.sum(tl.load(blocks, boundary_check=(0,)))
            blocks = tl.advance(blocks, (B,))
        tl.store(y + tl.program_id(0), total)
    """
    signature = "*i32,*i32,i32"
    tuning = entry(tilec, source, f"signature {signature}", "constant TRITON_CONFIG=1", name="k.py")
    flags = [tuning, f"--signature={signature}", "--grid=4", "n=128"]
    got = tilec.run(
        SIM, tilec.folder / "k.py", *flags, x=np.ones(128, np.int32), y=poisoned(4, "i32")
    )
    assert got["y"].tolist() == [0, 32, 64, 96]
    assert got.variant.startswith("tuned1") == (block == 16)


GEMM = """
@kernel(grid=(cdiv(M, 64), N // BN))
def gemm(a: f16[M, K], b: f16[K, N], c: f32[M, N], BN: const = tune(32, 128)):
    m, n = program_id(0) * 64, program_id(1) * BN
    acc = zeros((64, BN), f32)
    for k in range(0, K, 64):
        acc += a[m : m + 64, k : k + 64] @ b[k : k + 64, n : n + BN]
    c[m : m + 64, n : n + BN] = acc

@graph
def layer(a: f16[P, Q], b: f16[Q, R], c: f32[P, R]):
    gemm(a, b, c)
"""


@pytest.mark.parametrize("kernel", ["gemm", "layer"])
def test_the_cost_model_picks_only_choices_that_cover_the_call(tilec, kernel):
    for n in (160, 256):
        a, b = np.ones((256, 128), np.float16), np.ones((128, n), np.float16)
        got = tilec.run(
            SIMULATORS[0], GEMM, f"--kernel={kernel}", a=a, b=b, c=poisoned((256, n), "f32")
        )
        assert (got["c"] == 128).all() and ("BN128" in got.stdout) == (n == 256)


def test_the_tuner_skips_a_choice_that_only_these_inputs_forgive(tilec):
    source = SUMS.format(grid=1, body=textwrap.indent(by_number("N // B"), "    "))
    np.save(tilec.folder / "x.npy", np.zeros(160, np.int32))
    result = tilec("tune", tilec.file(source), *SIM.flags, "--switch=warps=1", "x=x.npy", "-v")
    assert re.search(r"B=64.*N % 64 == 0", result.stdout)
    assert "constant B=64" not in "".join(f.read_text() for f in tilec.folder.glob("*.tuning"))
