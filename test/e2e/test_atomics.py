"""Atomics, volatile loads and cache hints."""

import numpy as np
import pytest
from harness import DTYPES, HOPPER, SIMULATORS, TARGETS, assert_same, poisoned

UPDATES = {
    "add": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "xchg": lambda old, value: value,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


@pytest.mark.parametrize(
    "type_name", ["f16", "bf16", "f32", "f64", "i8", "u8", "i16", "i32", "u32", "i64"]
)
def test_each_update_gives_the_old_value(run, rng, type_name):
    """Rows are aligned, so sums move in vectors, but the tile overhangs them."""
    dtype = DTYPES[type_name]
    names = list(UPDATES)[: 7 if type_name[0] in "iu" else 4]
    lines = [
        f"    old[{i}, :256] = atomic_{name}(x[{i}, :256], value, mask=keep)"
        for i, name in enumerate(names)
    ]
    source = f"""
@kernel(grid=(1,), warps=1)
def update(x: {type_name}[R, N], v: {type_name}[N], old: {type_name}[R, N]):
    value, keep = v[:256], arange(256) // 8 % 3 != 1
    old[{len(names)}, :256] = atomic_cas(x[{len(names)}, :256], 3, value, mask=keep)
""" + "\n".join(lines)
    x = rng.integers(-6, 7, (len(names) + 1, 200)).astype(dtype)
    v = rng.integers(-6, 7, 200).astype(dtype)
    keep = np.arange(200) // 8 % 3 != 1
    got = run(source, x=x, v=v, old=poisoned(x.shape, type_name))
    updated = [UPDATES[name](row, v) for name, row in zip(names, x, strict=False)]
    updated.append(np.where(x[-1] == 3, v, x[-1]))
    assert_same(got["x"], np.where(keep, np.array(updated), x))
    assert_same(got["old"], np.where(keep, x, dtype(0)))


@pytest.mark.parametrize(("type_name", "bits"), [("bf16", "i16"), ("f32", "i32")])
def test_float_extremes_follow_the_total_order(run, type_name, bits):
    source = f"""
    @kernel(grid=(1,))
    def extremes(high: ptr[{bits}], low: ptr[{bits}], v: {bits}[64]):
        value = v[:].to({type_name}, bitcast=True)
        atomic_max(high.to(ptr[{type_name}]) + arange(64), value)
        atomic_min(low.to(ptr[{type_name}]) + arange(64), value)
    """
    ordered = np.array([-np.nan, -np.inf, -1, -0.0, 0, 1, np.inf, np.nan], np.float32)
    ordered = ordered.astype(DTYPES[type_name]).view(DTYPES[bits])
    old, new = np.divmod(np.arange(64), 8)
    got = run(source, high=ordered[old], low=ordered[old], v=ordered[new])
    assert_same(got["high"], ordered[np.maximum(old, new)])
    assert_same(got["low"], ordered[np.minimum(old, new)])


@pytest.mark.parametrize(("size", "warps"), [(1, 4), (5, 1), (5, 4), (37, 4), (300, 2)])
def test_a_replicated_element_is_updated_once(run, size, warps):
    """Every thread needs the result, for the broadcast to cover its elements."""
    source = """
    @kernel(grid=(3,), warps=W)
    def tickets(counts: i32[S], drawn: i32[3, S, 64], S: const, W: const):
        ticket = atomic_add(counts[:], 1)
        drawn[program_id(0)] = ticket[:, None] + zeros((S, 64), i32)
    """
    counts = np.arange(size, dtype=np.int32) * 10
    drawn = poisoned((3, size, 64), "i32")
    got = run(source, defines={"S": size, "W": warps}, counts=counts, drawn=drawn)
    assert_same(got["counts"], counts + 3)
    expected = np.arange(3)[:, None, None] + counts[:, None] + np.zeros(64, int)
    assert_same(np.sort(got["drawn"], axis=0), expected)


@pytest.mark.parametrize("type_name", ["bf16", "f16", "f32", "u8", "u16", "u64"])
def test_colliding_updates_all_count(run, rng, type_name):
    source = f"""
    @kernel(grid=(cdiv(N, 96),))
    def count(bins: i32[N], totals: {type_name}[B], highest: ptr[{type_name}]):
        i = program_id(0) * 96 + arange(96)
        atomic_add(totals[load(bins[i], other=-1)], 1)
        atomic_max(highest + bins[i], i % 200, mask=i < N, sem="relaxed", scope="sys")
    """
    bins = rng.integers(0, 7, 500).astype(np.int32)
    zeros = np.zeros(7, DTYPES[type_name])
    got = run(source, bins=bins, totals=zeros, highest=zeros)
    assert_same(got["totals"], np.bincount(bins))
    assert_same(got["highest"], [(np.flatnonzero(bins == b) % 200).max() for b in range(7)])


def test_bytes_leave_their_neighbours_alone(run, rng):
    """Other threads store and load the bytes between, and the last ends its buffer."""
    source = """
    @kernel(grid=(1,))
    def bytes(x: ptr[u8], y: u8[101], old: u8[101]):
        i = arange(101)
        store(x + 2 * i + 1, i, mask=i < 100)
        atomic_add(x + 2 * i, 200)
        old[:] = y[:]
        atomic_max(y[:], 99, sem="relaxed")
    """
    x, y = (rng.integers(0, 256, size, np.uint8) for size in (201, 101))
    got = run(source, x=x, y=y, old=poisoned(101, "u8"))
    assert_same(got["x"][::2], x[::2] + np.uint8(200))
    assert_same(got["x"][1::2], np.arange(100))
    assert_same(got["y"], np.maximum(y, 99))
    assert_same(got["old"], y)


@pytest.mark.parametrize("warps", [1, 4])
def test_a_spin_lock_guards_plain_accesses(run, rng, warps):
    source = """
    @kernel(grid=(M,), warps=W)
    def column_sums(x: i32[M, N], sums: ptr[i32], lock: ptr[i32], W: const):
        group, columns = program_id(0) % 2, arange(128)
        partial, inside = x[program_id(0), :128], columns < N
        while atomic_cas(lock + group, 0, 1) == 1:
            pass
        if load(lock + 2 + group) == 0:
            atomic_xchg(lock + 2 + group, 1)
        else:
            partial += load(sums + group * N + columns, mask=inside)
        store(sums + group * N + columns, partial, mask=inside)
        debug_barrier()
        atomic_xchg(lock + group, 0)
    """
    x = rng.integers(-99, 99, (23, 101)).astype(np.int32)
    got = run(
        source, defines={"W": warps}, x=x, sums=poisoned(202, "i32"), lock=np.zeros(4, np.int32)
    )
    assert_same(got["sums"], np.concatenate([x[::2].sum(0), x[1::2].sum(0)]))
    assert_same(got["lock"], [0, 0, 1, 1])


def test_a_volatile_load_sees_an_earlier_program_finish(run, rng):
    """A chained scan. Tickets put the programs in the order in which they started."""
    source = """
    @kernel(grid=(B,))
    def chain(x: i32[B, 50], y: i32[B, 50], totals: i32[B], ticket: i32[1]):
        mine = atomic_add(ticket[0], 1)
        before = i32(-1)
        while before < 0:
            before = load(totals[mine - 1], volatile=True)
        sums = cumsum(x[mine]) + before
        atomic_xchg(totals[mine], sums[-1])
        y[mine] = sums
    """
    x = rng.integers(0, 99, (11, 50)).astype(np.int32)
    state = {"totals": np.full(11, -1, np.int32), "ticket": np.zeros(1, np.int32)}
    got = run(source, x=x, y=poisoned(x.shape, "i32"), **state)
    assert_same(got["y"], np.cumsum(x).reshape(x.shape))


ROWS = """
@kernel(grid=(M,))
def rows(x: i32[M, N], y: i32[M, N], z: i32[M, N], sums: i32[N], calls: i32[1]):
    i = program_id(0)
    before = y[i, :]
    old = atomic_add(y[i, :], x[i, :])
    atomic_add(sums[:], old)
    z[i, :] = before + old + sum(old) + y[i, :]
    if COUNTS:
        atomic_add(calls[0], 1)
COUNTS = False
"""


@pytest.mark.parametrize(
    ("length", "counts", "switch"),
    [(12, True, "peel=1"), (2501, False, "peel=1"), (9000, False, "peel=1")]
    + [(9000, True, "peel=1"), (2501, True, "aligned=0")],
)
def test_atomics_on_rows_of_any_length(run, rng, length, counts, switch):
    """Packed, peeled, spread, whole and windowed rows."""
    x, y = rng.integers(-99, 99, (2, 3, length)).astype(np.int32)
    got = run(
        ROWS,
        f"--switch={switch}",
        defines={"COUNTS": counts, "N": length},
        x=x,
        y=y,
        z=poisoned(x.shape, "i32"),
        sums=np.zeros(length, np.int32),
        calls=np.zeros(1, np.int32),
    )
    assert_same(got["y"], x + y)
    assert_same(got["z"], 3 * y + x + y.sum(1, keepdims=True))
    assert_same(got["sums"], y.sum(0))
    assert got["calls"][0] == 3 * counts


@pytest.mark.parametrize("switch", ["split=2", "multicast=1", "teams=1"])
def test_a_matmul_is_added_once_under_every_schedule(run, rng, switch):
    source = """
    @kernel(grid=(cdiv(M, 64), cdiv(N, 64), 2))
    def split(a: f16[M, K], b: f16[K, N], c: f32[M, N], calls: i32[1]):
        m, n, half = program_id(0) * 64, program_id(1) * 64, cdiv(K, 64) * 32
        acc = zeros((64, 64), f32)
        for step in range(0, half, 32):
            k = program_id(2) * half + step
            acc += a[m : m + 64, k : k + 32] @ b[k : k + 32, n : n + 64]
        atomic_add(c[m : m + 64, n : n + 64], acc)
        atomic_add(calls[0], 1)
    """
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in [(130, 200), (200, 136)])
    c = np.ones((130, 136), np.float32)
    got = run(source, f"--switch={switch}", a=a, b=b, c=c, calls=np.zeros(1, np.int32))
    assert_same(got["c"], 1 + a.astype(np.float32) @ b.astype(np.float32))
    assert got["calls"][0] == 18


def ptx_of(tilec, source, target):
    tilec("compile", tilec.file(source), "--target", target, "-o", "kernel.cubin")
    tilec("compile", tilec.file(source), "--target", target, "-o", "kernel.ptx")
    return (tilec.folder / "kernel.ptx").read_text()


@pytest.mark.parametrize("target", TARGETS)
def test_an_unused_result_needs_no_reply(tilec, target):
    source = """
    @kernel(grid=(1,))
    def add(x: f32[N], y: f32[N], h: f16[N], b: bf16[N]):
        atomic_add(y[:4096], x[:4096])
        atomic_add(h[:4096], x[:4096])
        atomic_add(b[:4096], x[:4096])
    """
    ptx = ptx_of(tilec, source, target)
    has_vectors = not target.startswith("sm_8")
    wanted = (
        ["add.v4.f32", "add.noftz.v4.bf16x2"] if has_vectors else ["add.f32", "add.noftz.f16x2"]
    )
    for instruction in wanted:
        assert f"red.relaxed.gpu.global.{instruction} " in ptx
    assert "fence.acq_rel" not in ptx
    assert not has_vectors or "atom." not in ptx


HINTED = """
@kernel(grid=(1,))
def hinted(x: f32[N], y: f32[3, N]):
    store(y[0, :512], load(x[:512], cache_modifier=".cg"), eviction_policy="evict_first")
    store(y[1, :512], load(x[:512], eviction_policy="evict_last"), cache_modifier=".cs")
    both = load(x[:512], cache_modifier=".ca", eviction_policy="evict_first")
    y[2, :512] = both + load(x[1:513], other=7, volatile=True)
"""


def test_hints_change_no_value(run, rng):
    x = rng.standard_normal(404, np.float32)
    got = run(HINTED, x=x, y=poisoned((3, 404), "f32"))
    assert_same(got["y"], [x, x, x + np.append(x[1:], np.float32(7))])


def test_hints_reach_the_ptx(tilec):
    ptx = ptx_of(tilec, HINTED, "sm_80")
    for text in ["ld.global.cg.v4", "st.global.cs.v4", "ld.volatile.global."]:
        assert text in ptx
    for text in ["ld.global.L1::evict_last", "st.global.L1::evict_first", "ld.global.ca"]:
        assert f"{text}.L2::cache_hint.v4" in ptx


def test_a_failure_under_a_lock_ends_the_run(tilec):
    source = """
    @kernel(grid=(4,))
    def stuck(lock: ptr[i32]):
        while atomic_cas(lock, 0, 1) == 1:
            pass
        device_assert(load(lock) == 0, "held")
    """
    np.save(tilec.folder / "lock.npy", np.zeros(1, np.int32))
    for flags in [["--device", "interpreter"], SIMULATORS[0].flags]:
        failed = tilec("run", tilec.file(source), "lock=lock.npy", *flags, status=1)
        assert "assertion failed: held" in failed.stderr


@pytest.mark.parametrize(
    ("before", "after", "runs_ahead"),
    [("acquire", "relaxed", False), (None, "relaxed", True), ("relaxed", "acquire", True)],
)
def test_no_copy_runs_ahead_of_a_wait_for_another_kernel(tilec, before, after, runs_ahead):
    source = f"""
        @kernel(grid=(cdiv(M, 64),))
        def k(a: f16[M, K], b: f16[K, 64], c: f32[M, 64], flags: i32[2]):
            m, acc = program_id(0) * 64, zeros((64, 64), f32)
            ready = atomic_add(flags[0], 0, sem={before!r})
            for k in range(0, K, 64):
                acc += a[m : m + 64, k : k + 64] @ b[k : k + 64, :]
            c[m : m + 64, :] = acc + ready + atomic_add(flags[1], 0, sem={after!r})
    """
    report = tilec("explain", tilec.file(source), "--variant=aligned").stdout
    assert ("shared memory by TMA, " in report) == runs_ahead


AFTER_A_WAIT = """
@kernel(grid=(cdiv(M, 64),))
def k(ready: i32[1], a: f16[M, K], b: f16[K, 64], c: f32[M, 64]):
    m, acc = program_id(0) * 64, zeros((64, 64), f32)
    while {} == 0:
        pass
    for k in range(0, K, 64):
        acc += a[m : m + 64, k : k + 64] @ b[k : k + 64, :]
    c[m : m + 64, :] = acc
"""


@pytest.mark.parametrize(
    ("wait", "is_read_early"),
    [
        ('atomic_add(ready[0], 0, sem="acquire", scope="sys")', False),
        ("atomic_add(ready[0], 0)", False),
        ("load(ready[0], volatile=True)", False),
        ('atomic_add(ready[0], 0, sem="relaxed")', True),
    ],
)
def test_no_other_warp_or_launch_reads_an_operand_before_an_acquire(tilec, wait, is_read_early):
    ptx = ptx_of(tilec, AFTER_A_WAIT.format(wait), "sm_90a")
    assert ("k_repacked_copy" in ptx) == is_read_early
    report = tilec("explain", "kernel.tile", "--variant=aligned").stdout
    assert ("and a producer" in report) == is_read_early
    # TMA sees what was acquired only after a fence.
    assert is_read_early or ("fence.proxy.async.global" in ptx) == ("cp.async.bulk.tensor" in ptx)


@pytest.mark.parametrize("device", HOPPER, ids=str)
def test_a_matmul_follows_a_wait(run, rng):
    a, b = (rng.integers(-1, 2, shape).astype(np.float16) for shape in [(100, 136), (136, 64)])
    source, c = AFTER_A_WAIT.format("atomic_add(ready[0], 0)"), poisoned((100, 64), "f32")
    assert_same(run(source, ready=np.ones(1, np.int32), a=a, b=b, c=c)["c"], a @ b)
