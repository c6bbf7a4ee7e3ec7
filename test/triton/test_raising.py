"""Triton's pointer kernels reach TMA and a producer, and stay right where they cannot."""

import numpy as np
import pytest
from command import run, write
from harness import HOPPER, Tilec, assert_same

pytestmark = pytest.mark.parametrize("device", HOPPER, ids=str)


def integers(*shape):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(np.float16)


def poison(count):
    return np.full(count, np.nan, np.float16)


def explain(path, *flags):
    return Tilec(path.parent)("explain", path, *flags, "--switch", "general=0").stdout


MATMUL = """
@triton.jit
def matmul(A, B, C, M, N, K, am, ak, bk, bn, cm, cn, BLOCK: tl.constexpr):
    pid, tiles_n = tl.program_id(0), tl.cdiv(N, BLOCK)
    first = pid // (4 * tiles_n) * 4
    height = min(tl.cdiv(M, BLOCK) - first, 4)
    pid_m, pid_n = first + pid % (4 * tiles_n) % height, pid % (4 * tiles_n) // height
    tl.assume(pid_m >= 0)
    tl.assume(ak > 0)
    rows = pid_m * BLOCK + tl.arange(0, BLOCK)
    columns = pid_n * BLOCK + tl.arange(0, BLOCK)
    depths = tl.arange(0, 32)
    left = tl.max_contiguous(tl.multiple_of(tl.where(rows < M, rows, 0), BLOCK), BLOCK)
    A += left[:, None] * am + depths[None, :] * ak
    B += depths[:, None] * bk + (columns % N)[None, :] * bn
    acc = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in range(tl.cdiv(K, 32)):
        a = tl.load(A, mask=depths[None, :] < K - k * 32, other=0.0)
        acc = tl.dot(a, tl.load(B, mask=depths[:, None] < K - k * 32, other=0.0), acc)
        A += 32 * ak
        B += 32 * bk
    mask = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(C + cm * rows[:, None] + cn * columns[None, :], acc.to(tl.float16), mask=mask)
"""


def test_a_signature_with_no_hints_gets_tma(tmp_path, device):
    path = write(tmp_path / "k.py", MATMUL)
    flags = ["--signature", "*fp16, " * 3 + "i32, " * 9 + "64"]
    flags += ["--grid", "cdiv(M, 64) * cdiv(N, 64), 1, 1", "--switch", "split=1"]
    a, b = integers(331, 40), integers(40, 72)
    sizes = dict(M=331, N=72, K=40, am=40, ak=1, bk=1, bn=40, cm=72, cn=1)
    arrays = run(
        path, *flags, device=device, A=a.ravel(), B=b.T.ravel(), C=poison(331 * 72), **sizes
    )
    np.testing.assert_array_equal(arrays["C"], (a.astype(float) @ b).ravel())
    assert arrays.variant == "raised_BT_aligned"
    assert "cp.async," not in explain(path, *flags)


GROUPED = """
@triton.jit
def grouped(X, W, Y, starts, groups):
    tile, before = tl.program_id(0), 0
    for g in range(groups):
        first, end = tl.load(starts + g).to(tl.int64), tl.load(starts + g + 1)
        tiles = tl.cdiv(end - first, 64).to(tl.int32)
        while tile < before + tiles:
            rows = (first + (tile - before) * 64 + tl.arange(0, 64))[:, None]
            columns = tl.arange(0, 64)[None, :]
            acc = tl.zeros((64, 64), tl.float32)
            for k in range(0, 96, 32):
                depths = k + tl.arange(0, 32)
                x = tl.load(X + rows * 96 + depths[None, :], mask=rows < end)
                acc += tl.dot(x, tl.load(W + (g * 96 + depths)[:, None] * 64 + columns))
            tl.store(Y + rows * 64 + columns, acc, mask=rows < end)
            tile += tl.num_programs(0)
        before += tiles
"""


def test_a_producer_follows_what_loops_carry(tmp_path, device):
    path = write(tmp_path / "k.py", GROUPED)
    flags = ["--signature", "*fp16, *fp16, *fp16, *i32, i32", "--grid", "2, 1, 1"]
    starts = np.array([0, 150, 150, 157, 230], np.int32)
    x, w = integers(230, 96), integers(4, 96, 64)
    expected = [x[starts[g] : starts[g + 1]].astype(float) @ w[g] for g in range(4)]
    arguments = dict(X=x.ravel(), W=w.ravel(), Y=poison(230 * 64), starts=starts, groups=4)
    arrays = run(path, *flags, device=device, **arguments)
    np.testing.assert_array_equal(arrays["Y"], np.concatenate(expected).ravel())
    assert arrays.variant == "raised_aligned"
    assert "and a producer" in explain(path, *flags)


CHAIN = """
@triton.jit
def chain(source, matrix, target, steps, start, scale):
    square = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    for i in range(steps):
        block = tl.load(source + (start * scale + i * 4096 + square))
        tl.store(target + (i + 1) * 4096 + square, tl.dot(block, tl.load(matrix + square)))
"""
CHAIN_FLAGS = ["--signature", "*fp16, *fp16, *fp16, i32, i32:16, i32", "--grid", "1, 1, 1"]
ROTATE = np.roll(np.eye(64, dtype=np.float16), 1, 1).ravel()


def test_one_buffer_under_two_names_is_not_read_early(tmp_path, device):
    blocks = poison(5 * 4096).reshape(5, 64, 64)
    blocks[0] = integers(64, 64)
    arguments = dict(source=blocks.ravel(), matrix=ROTATE, target="@source", steps=4)
    path = write(tmp_path / "k.py", CHAIN)
    arrays = run(path, *CHAIN_FLAGS, device=device, start=0, scale=0, **arguments)
    np.testing.assert_array_equal(
        arrays["source"], np.ravel([np.roll(blocks[0], i, 1) for i in range(5)])
    )
    assert arrays.variant == "general"


def test_a_first_offset_wraps_as_in_the_source(tmp_path, device):
    """(2^26 + 64) * 64 is 4096 in 32 bits."""
    blocks = integers(3, 64, 64)
    arguments = dict(source=blocks.ravel(), matrix=ROTATE, target=poison(3 * 4096), steps=2)
    path = write(tmp_path / "k.py", CHAIN)
    arrays = run(path, *CHAIN_FLAGS, device=device, start=2**26 + 64, scale=64, **arguments)
    assert_same(arrays["target"][:4096], poison(4096))
    np.testing.assert_array_equal(arrays["target"][4096:], np.roll(blocks[1:], 1, 2).ravel())
    assert arrays.variant == "raised_aligned"


def test_gathered_rows_keep_their_mask(tmp_path, device):
    """No result needs the last 24 rows, but their addresses are wild."""
    source = """
    @triton.jit
    def gathered(A, B, C, table, K):
        i = tl.arange(0, 64)
        rows, kept = tl.load(table + i, i < 40, 1 << 20)[:, None], (i < 40)[:, None]
        acc = tl.zeros((64, 64), tl.float32)
        for k in range(0, K, 64):
            a = tl.load(A + rows * K + k + i[None, :], kept)
            acc += tl.dot(a, tl.load(B + (k + i)[:, None] * 64 + i[None, :]))
        tl.store(C + i[:, None] * 64 + i[None, :], acc, kept)
    """
    flags = ["--signature", "*fp16, *fp16, *fp16, *i32, i32", "--grid", "1", "--switch", "raise=0"]
    a, b, table = integers(40, 128), integers(128, 64), np.arange(40, dtype=np.int32)[::-1]
    arguments = dict(A=a.ravel(), B=b.ravel(), C=poison(40 * 64), table=table, K=128)
    arrays = run(write(tmp_path / "k.py", source), *flags, device=device, **arguments)
    np.testing.assert_array_equal(arrays["C"], (a[table].astype(float) @ b).ravel())
    assert arrays.variant.startswith("aligned")


@pytest.mark.parametrize("start", ["first", "tl.load(FIRST)"])
@pytest.mark.parametrize("first", [5, 2**31 - 20])
def test_a_mask_whose_index_wraps_within_the_tile(tmp_path, device, start, first):
    """Past the greatest i32 the index is negative, and so under the limit again."""
    source = f"""
    @triton.jit
    def kernel(A, B, C, FIRST, first, limit, K):
        i, acc = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
        inside = ({start} + i < limit)[:, None]
        for k in range(0, K, 64):
            a = tl.load(A + i[:, None] * K + k + i[None, :], mask=inside, other=0.0)
            acc = tl.dot(a, tl.load(B + (k + i[:, None]) * 64 + i[None, :]), acc)
        tl.store(C + i[:, None] * 64 + i[None, :], acc.to(tl.float16))
    """
    a, b = integers(64, 128), integers(128, 64)
    flags = ["--signature", "*fp16, *fp16, *fp16, *i32, i32, i32, i32", "--grid", "1"]
    arrays = {"A": a.ravel(), "B": b.ravel(), "C": poison(64 * 64), "FIRST": np.int32([first])}
    path = write(tmp_path / "k.py", source)
    got = run(path, *flags, device=device, **arrays, first=first, limit=40, K=128)["C"]
    inside = (first + np.arange(64)).astype(np.int32) < 40
    assert_same(got, ((a * inside[:, None]) @ b).ravel())


@pytest.mark.parametrize(
    ("start", "first"), [("given", 5), ("given", 2**31 - 20), ("tl.load(FIRST)", 2**31 - 20)]
)
@pytest.mark.parametrize(
    ("rows", "inside"),
    [
        ("index - first", "index < 40"),
        ("((first + i * 2**24) >> 24) + 128", "i < 40"),
        ("index.to(tl.int64) + 2**31", "index < 0"),
        ("index.to(tl.int64) + 2**31", "index // 4 < 0"),
    ],
)
def test_an_offset_that_wraps_within_the_tile(tmp_path, device, rows, inside, start, first):
    source = f"""
    @triton.jit
    def kernel(A, B, C, FIRST, given, K):
        first = {start}
        i, acc = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
        index = first + i
        rows, inside = ({rows})[:, None], ({inside})[:, None]
        for k in range(0, K, 64):
            a = tl.load(A + rows * K + k + i[None, :], mask=inside, other=0.0)
            acc = tl.dot(a, tl.load(B + (k + i[:, None]) * 64 + i[None, :]), acc)
        tl.store(C + i[:, None] * 64 + i[None, :], acc.to(tl.float16))
    """
    a, b = integers(256, 128), integers(128, 64)
    flags = ["--signature", "*fp16, *fp16, *fp16, *i32, i32, i32", "--grid", "1"]
    arrays = {"A": a.ravel(), "B": b.ravel(), "C": poison(64 * 64), "FIRST": np.int32([first])}
    got = run(write(tmp_path / "k.py", source), *flags, device=device, **arrays, given=first, K=128)
    i = np.arange(64, dtype=np.int32)
    names = {"i": i, "first": np.int32(first), "index": np.int32(first) + i, "np": np}
    places = eval(rows.replace("to(tl.", "astype(np."), names)
    # Triton's // truncates.
    mask = eval(inside.replace("// 4 < 0", "<= -4"), names)
    assert_same(got["C"], ((a[places * mask] * mask[:, None]) @ b).ravel())
    if mask.any() and start == "given":
        assert (got.variant == "general") == (first > 5)
