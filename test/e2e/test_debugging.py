"""Printing, run-time asserts and inline PTX."""

import numpy as np
import pytest
from harness import COMPILED, INTERPRETER, assert_same, poisoned


def test_each_program_prints_each_element_once(run):
    source = r"""
    @kernel(grid=(3,))
    def show(x: f16[3, N], n: i32[2, 3]):
        i = program_id(0)
        print("100% \"$0\" %s")
        device_print("row: ", x[i, :])
        if i == 1:
            device_print("two", n[:], u8(200))
            device_print("", x[0, 1], hex=True)
    """
    x = np.arange(15, dtype=np.float16).reshape(3, 5)
    n = np.arange(-3, 3, dtype=np.int32).reshape(2, 3)
    lines = run(source, "--switch=aligned=0", x=x, n=n).stdout.splitlines()
    for i in range(3):
        expected = ['100% "$0" %s'] + [f"idx ({j}) row: {x[i, j]:f}" for j in range(5)]
        if i == 1:
            expected += [f"idx {at} two: (operand 0) {n[at]}" for at in np.ndindex(2, 3)]
            expected += ["idx () two: (operand 1) 200", "idx (): 0x3c00"]
        start = f"pid ({i}, 0, 0) "
        assert [line for line in lines if line.startswith(start)] == [start + e for e in expected]


def test_an_assert_fails_only_for_an_element_that_counts(tilec, device):
    source = """
    @kernel(grid=(2,), warps=2)
    def check(x: i32[2, 37]):
        device_assert(x[program_id(0)] > 0, "x is 100% positive", mask=arange(37) != 5)
    """
    x = np.ones((2, 37), np.int32)
    x[:, 5] = 0
    tilec.run(device, source, x=x)
    x[1, 36] = 0
    np.save(tilec.folder / "x.npy", x)
    failed = tilec("run", "kernel.tile", "x=x.npy", *device.flags, status=1)
    assert "kernel.tile:3" in failed.stderr
    assert "x is 100% positive" in failed.stderr


@pytest.mark.parametrize("warps", [1, 4])
def test_one_bool_decides_a_vote(tilec, device, warps):
    source = f"""
    @kernel(grid=(4,), warps={warps})
    def vote(x: i32[4, 300], y: i32[4, 2]):
        row = x[program_id(0)] > 0
        y[program_id(0), 0] = i32(min(row))
        y[program_id(0), 1] = i32(max(row))
    """
    x = np.array([[0], [0], [1], [1]], np.int32).repeat(300, 1)
    x[1, 299], x[2, 170] = 1, 0
    y = tilec.run(device, source, x=x, y=np.full((4, 2), 7, np.int32))["y"]
    assert y.tolist() == [[0, 0], [0, 1], [0, 1], [1, 1]]


UNPACK = '''
TEXT = """
.reg .b32 t;
and.b32 t, $3, 0x0f0f0f0f;
prmt.b32 $0, t, 0, 0x4140;
prmt.b32 $1, t, 0, 0x4342;
xor.b32 $2, $3, ${4};
"""

@kernel(grid=(M,))
def unpack(x: u8[M, N], low: u16[M, N], flipped: u8[M, N], PURE: const = True):
    i = program_id(0)
    a, b = inline_asm_elementwise(TEXT, "=r,=r,=r,r,r", (x[i, :], u8(255)), (u16, u8), PURE, 4)
    low[i, :] = a + max(b)
    flipped[i, :] = b
'''


@pytest.mark.parametrize("device", COMPILED, ids=str)
@pytest.mark.parametrize(
    ("length", "pure", "switch"),
    [(3, True, "peel=1"), (2501, False, "peel=1"), (2501, True, "aligned=0")]
    + [(2501, False, "aligned=0")],
)
def test_packed_ptx_with_two_results(run, rng, length, pure, switch):
    x = rng.integers(0, 256, (3, length)).astype(np.uint8)
    outputs = {"low": poisoned(x.shape, "u16"), "flipped": poisoned(x.shape, "u8")}
    got = run(UNPACK, f"--switch={switch}", defines={"PURE": pure, "N": length}, x=x, **outputs)
    assert_same(got["low"], (x & 15) + (~x).max(1, keepdims=True).astype(int))
    assert_same(got["flipped"], ~x)


@pytest.mark.parametrize("device", COMPILED, ids=str)
def test_ptx_on_each_kind_of_register(run, rng):
    source = """
    def ptx(text, constraints, dtype, *args):
        return inline_asm_elementwise(text, constraints, args, dtype, is_pure=True, pack=1)

    @kernel(grid=(1,), warps=2)
    def kinds(x: f32[37], p: ptr[f32], y: f64[6, 37]):
        t = x[:]
        y[0] = ptx("fma.rn.f32 $0, $1, $2, $1;", "=f,f,r", f32, t, 2.0)
        y[1] = ptx("neg.f16 $0, $1;", "=h,h", f16, t.to(f16))
        y[2] = ptx("selp.f64 $0, $2, 0d4014000000000000, $1;", "=d,b,d", f64, t > 0, t.to(f64))
        places = maximum(36 - arange(37), 0)  # The text also runs on the tile's padding.
        y[3] = ptx("ld.global.f32 $0, [$1];", "=r,l,~{memory}", f32, p + places)
        y[4] = inline_asm_elementwise("mov.u32 $0, %ntid.x;", "=r", (), i32, False, 1)
        y[5] = ptx("lop3.b32 $0, $1, ${2}, 64, $3;", "=r,r,n,i", i32, t.to(i32), -4, 0xEA)
    """
    x = rng.integers(-99, 99, 37).astype(np.float32)
    got = run(source, x=x, p=x, y=poisoned((6, 37), "f64"))["y"]
    assert_same(got[:5], [3 * x, -x, np.where(x > 0, x, 5), x[::-1], np.full(37, 64)])
    assert_same(got[5], x.astype(int) & -4 | 64)


def test_the_interpreter_names_the_device_for_ptx(tilec):
    failed = tilec("run", tilec.file(UNPACK), "M=1", "N=4", *INTERPRETER.flags, status=1)
    assert "kernel.tile:12:" in failed.stderr
    assert "cannot run inline PTX; use --device sim" in failed.stderr


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("atomic_add(i64(0).to(ptr[f8e5m2]), 1)", "at least 16 bits, but the memory holds f8e5m2"),
        ("atomic_or(i64(0).to(ptr[bool]), 1)", "at least 16 bits, but the memory holds bool"),
        ("atomic_or(x[0], 1)", "atomic_or needs integers, but the memory holds f32"),
        ("atomic_add(t, 1)", "an atomic needs x[...] of a view, written in the call"),
        ("atomic_add(x[0], 1, sem='seq')", '"acquire", "release" or "relaxed", but got'),
        ("atomic_add(x[b[:8]], 1)", "read them with load(..., other=-1)"),
        ("load(x[0], cache_modifier='.wb')", 'must be ".ca", ".cg" or ".cv"'),
        ("reduce((t, t), 0, first)", "must return 2 values, but returns 1"),
        ("reduce(t, 0, summing)", "may only compute with its arguments and constants"),
        ("cumsum(t, 1)", "there is no axis 1 in a tile with 1 axis"),
        ("topk(x[0], 1)", "this needs a tile, but got a scalar"),
        ("xor_sum(t)", "xor_sum needs integers or bools"),
        ("sort(x[:])", "cannot sort along an axis of run-time length: axis 0 has the length N"),
        ("histogram(b[:], 4)", "cannot make a histogram along an axis of run-time length"),
        ("topk(x[:], 5000)", "topk needs k of at most 2048"),
        ("topk(t.to(f64), 2, return_indices=True)", "only for elements of up to 32 bits"),
        ("topk(t, 9)", "topk needs k from 1 to the axis's length, 8, but got 9"),
        ("bitonic_merge(t[:6])", "a power of two, but got 6"),
        ("cat(t, t[None])", "cat needs shapes that differ only along axis 0"),
        ("zeros((2, 4, 4)) @ zeros((3, 4, 4))", "a batched dot needs matrices, or equal stacks"),
        ("dot_scaled(t[None], None, 'e3m4', t[None], None, 'e3m4')", 'a format is "e2m1"'),
        ("libdevice.asinn(t)", "libdevice has no function 'asinn'; did you mean 'asin'?"),
        ("libdevice.popc(t)", "libdevice has no popc for arguments of these types"),
        ("rand(0.5, 1)", "the seed must be an integer"),
        ("inline_asm_elementwise('', '=r', t, f32, True, 1)", "$1 is an input, so its constraint"),
        ("inline_asm_elementwise('', '=r,n', t, f32, True, 1)", "an immediate operand must be"),
        ("inline_asm_elementwise('', '=h,r', t, f32, True, 1)", "$0 holds 32 bits, but"),
        ("inline_asm_elementwise('', '=r,r,r', t, f32, True, 1)", "from 'r' on are spare"),
        ("inline_asm_elementwise('$2;', '=r,r', t, f32, True, 1)", "$0 to $1, but names '$2'"),
        ("inline_asm_elementwise('', '=r,r', t, f32, True, 3)", "pack must be a power of two"),
    ],
)
def test_misuse_is_named_at_its_line(tilec, call, message):
    source = f"""
    def first(a, *rest): return a
    def summing(a, b): return sum(arange(4) + a)
    @kernel(grid=(1,))
    def wrong(x: f32[N], b: u8[N]):
        t = x[:8]
        {call}
    """
    failed = tilec("compile", tilec.file(source), "-o", "out.mlir", status=1)
    assert failed.stderr.startswith("kernel.tile:6:")
    assert message in failed.stderr


@pytest.mark.parametrize("step", ["tile", "tile @ tile"])
def test_no_read_overtakes_the_assert_that_guards_it(tilec, device, step):
    source = f"""
    @kernel(grid=(1,))
    def total(p: ptr[f16], y: f32[64, 64], trips: i32, tiles: i32):
        acc = zeros((64, 64), f32)
        for i in range(trips):
            device_assert(i < tiles, "past the last tile")
            tile = load(p + i * 4096 + arange(64)[:, None] * 64 + arange(64)[None, :])
            acc += {step}
        y[0:64, 0:64] = acc
    """
    np.save(tilec.folder / "p.npy", np.ones(4 * 4096, np.float16))
    values = ["p=p.npy", "trips=8", "tiles=4"]
    failed = tilec("run", tilec.file(source), *values, *device.flags, status=1)
    assert "past the last tile" in failed.stderr


@pytest.mark.parametrize("device", COMPILED, ids=str)
def test_no_read_overtakes_ptx_that_writes(run):
    source = """
    @kernel(grid=(1,), warps=1)
    def doubling(p: ptr[i32], n: i32):
        for i in range(n):
            at = p + i * 32 + arange(32)
            text = "add.s32 $0, $2, $2; st.global.b32 [$1+128], $0;"
            inline_asm_elementwise(text, "=r,l,r", (at, load(at)), i32, False, 1)
    """
    p = np.arange(6 * 32, dtype=np.int32).reshape(6, 32)
    assert_same(run(source, p=p, n=5)["p"], p[0] << np.arange(6)[:, None])
