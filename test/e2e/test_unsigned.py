"""A u64 is unsigned at launch too: in asserts, grids, shapes, graphs and what the host computes."""

import numpy as np
import pytest
from harness import CPU, INTERPRETER, SIMULATORS, assert_same, poisoned

pytestmark = pytest.mark.parametrize("device", [INTERPRETER, CPU, SIMULATORS[0]], ids=str)

HIGH = [2**63 - 1, 2**63 + 5, 2**64 - 1]
# Python's results, once they are cut to 64 bits.
FORMULAS = """
    s; s >> 32; s // 3; s % 1000; 1000 // s; s + 1; s - 2**62 - 2**62; s * 6364136223846793005
    s << 3; ~s; -s; s ^ 2**63; s & 0xFFFF0000FFFF0000; min(s, 7); max(s, 7); s // n; s + n
    s > 100; s <= 2**63; 5 >= s; n < s; 1 if s > n else 2; 0xFFFFFFFFFFFFFFFF; 2**63 // n
"""
FORMULAS = [text.strip() for line in FORMULAS.strip().splitlines() for text in line.split(";")]
PUT = """
@kernel(grid=(1,))
def put(y: T[1], s: T, T: const = u64):
    y[0] = s
"""


def refusal(tilec, device, source, *words):
    return tilec("run", tilec.file(source), *device.flags, *words, status=1).stderr


@pytest.mark.parametrize("flags", [[], ["--no-fuse"]], ids=["fused", "apart"])
def test_a_graph_computes_arguments_as_a_kernel_would(run, flags):
    calls = "".join(f"    put(y[{i} : {i + 1}], u64({f}))\n" for i, f in enumerate(FORMULAS))
    source = f"{PUT}@graph\ndef main(y: u64[{len(FORMULAS)}], s: u64, n: i32):\n{calls}"
    for s in HIGH:
        got = run(source, "--kernel=main", *flags, y=poisoned(len(FORMULAS), "u64"), s=s, n=9)["y"]
        assert got.tolist() == [eval(text, {"s": s, "n": 9}) % 2**64 for text in FORMULAS]


def test_graphs_branch_convert_and_call_graphs_with_it(run):
    source = f"""{PUT}
@graph
def inner(y: u64[1], t: u64):
    put(y, (t - 8) >> 60)
@graph
def main(y: u64[2], f: f32[2], z: i32[1], s: u64, n: i64):
    if s > 100:
        put(y[0:1], 1)
    else:
        put(y[0:1], 2)
    inner(y[1:2], n)
    put(f[0:1], s, T=f32)
    put(f[1:2], s if n else 0, T=f32)
    put(z, i32(s), T=i32)
"""
    s = 2**63 + 2**39 + 1  # Just above a tie in f32, which f64 would round to.
    outputs = {"y": poisoned(2, "u64"), "f": poisoned(2, "f32"), "z": poisoned(1, "i32")}
    got = run(source, "--kernel=main", s=s, n=7, **outputs)
    assert got["y"].tolist() == [1, 15] and got["z"] == 1
    assert got["f"].tolist() == [2**63 + 2**40] * 2


@pytest.mark.parametrize(
    "call, value", [("put(a, s, T=i64)", f"s={2**64 - 1}"), ("put(b, n)", "n=-1")]
)
def test_a_graph_refuses_an_integer_that_changes_its_sign(tilec, device, call, value):
    source = f"{PUT}@graph\ndef main(a: i64[1], b: u64[1], s: u64 = 0, n: i64 = 0):\n    {call}\n"
    tilec("run", tilec.file(source), *device.flags, "--kernel=main")
    error = refusal(tilec, device, source, "--kernel=main", value)
    assert "put's 's' has type" in error and value.replace("=", " = ") in error


@pytest.mark.parametrize("test", ["s < 100", "s % 3 == 0", "s >= 2**63", "s >> 62 == 2"])
def test_asserts(tilec, device, run, test):
    source = f"@kernel(grid=(1,))\ndef k(y: u64[1], s: u64):\n    assert {test}\n    y[0] = s // 3"
    for s in [99, *HIGH]:
        if eval(test, {"s": s}):
            assert run(source, y=poisoned(1, "u64"), s=s)["y"] == s // 3
        else:
            assert f"fails (s = {s})" in refusal(tilec, device, source, f"s={s}")


def test_grids_shapes_and_lengths(tilec, device, run, rng):
    source = """
    @kernel(grid=(s >> 61,))
    def k(x: i32[s % 1000], y: i32[8], s: u64):
        y[program_id(0)] = sum(x[0 : s * 3 % 500]) + num_programs(0) + min(s, 5).to(i32)
    """
    for s in HIGH:
        x, programs = rng.integers(-9, 9, s % 1000, np.int32), s >> 61
        expected = poisoned(8, "i32")
        expected[:programs] = x[: s * 3 % 2**64 % 500].sum() + programs + 5
        assert_same(run(source, x=x, y=poisoned(8, "i32"), s=s)["y"], expected)
    whole = "@kernel(grid=(s,))\ndef k(y: i32[1], s: u64):\n    y[0] = 1"
    assert "the grid size" in refusal(tilec, device, whole, f"s={2**63}")
