"""Faults that random kernels have found, each against NumPy."""

import numpy as np
import pytest
from harness import DTYPES, assert_same, poisoned


def small_integers(rng, shape, type_name):
    return rng.integers(0 if type_name[0] == "u" else -3, 4, shape).astype(DTYPES[type_name])


@pytest.mark.parametrize("type_name", ["i8", "u8", "i16", "u16", "i32", "u64"])
def test_tensor_cores_take_only_bytes_among_the_integers(run, rng, type_name):
    source = """
        @kernel(grid=(1,))
        def product(a: T[64, 64], b: T[64, 64], c: i64[64, 64], T: const = i8):
            c[0:64, 0:64] = a[0:64, 0:64] @ b[0:64, 0:64]
    """
    a, b = rng.integers(0, 100, (2, 64, 64)).astype(DTYPES[type_name])
    c = run(source, defines={"T": type_name}, a=a, b=b, c=poisoned((64, 64), "i64"))["c"]
    assert_same(c, a.astype(np.int64) @ b.astype(np.int64))


def test_a_shared_load_stays_before_the_barrier_that_follows_it(run, rng):
    # The sum is read from shared memory in its second layout, but needed only under the branch.
    source = """
        @kernel(grid=(1,))
        def sums(a: f16[32, K], b: f16[K, 32], x: i16[32, L], y: i16[L, 32], on: i32[1],
                 out: i32[32, 32]):
            first = zeros((32, 32), f32)
            for k in range(0, K, 32):
                first += a[0:32, k : k + 32] @ b[k : k + 32, 0:32]
            total, j = first.to(i32), 0
            while j < L:
                left, right = x[0:32, j : j + 64], y[j : j + 64, 0:32]
                j += 64
                if on[0] > 0:
                    total += left @ right
            out[0:32, 0:32] = total
    """
    a, b = small_integers(rng, (32, 64), "f16"), small_integers(rng, (64, 32), "f16")
    x, y = small_integers(rng, (32, 128), "i16"), small_integers(rng, (128, 32), "i16")
    on, out = np.ones(1, np.int32), poisoned((32, 32), "i32")
    out = run(source, a=a, b=b, x=x, y=y, on=on, out=out)["out"]
    assert_same(out, (a.astype(float) @ b + x.astype(float) @ y).astype(np.int32))


def test_one_load_is_an_operand_and_feeds_the_other(run, rng):
    source = """
        @kernel(grid=(1,))
        def scaled(a: f16[64, K], b: f16[K, 64], c: f32[64, 64]):
            acc = zeros((64, 64), f32)
            for k in range(0, K, 64):
                left = a[0:64, k : k + 64]
                acc += left @ (b[k : k + 64, 0:64] * sum(left, 0, dtype=f16)[:, None])
            c[0:64, 0:64] = acc
    """
    a, b = small_integers(rng, (64, 192), "f16"), small_integers(rng, (192, 64), "f16")
    c = run(source, a=a, b=b, c=poisoned((64, 64), "f32"))["c"]
    a = a.astype(float)
    assert_same(c, a @ (b * a.sum(0)[:, None]))


@pytest.mark.parametrize("rows", [1, 2, 4, 8])
def test_an_operand_of_few_long_rows(run, rng, rows):
    source = """
        @kernel(grid=(1,))
        def thin(a: f16[32, K], b: f16[N, K], c: f32[32, N]):
            acc = zeros((32, N), f32)
            for k in range(0, K, 128):
                acc += a[0:32, k : k + 128] @ b[0:N, k : k + 128].T
            c[0:32, 0:N] = acc
    """
    a, b = small_integers(rng, (32, 384), "f16"), small_integers(rng, (rows, 384), "f16")
    c = run(source, defines={"N": rows}, a=a, b=b, c=poisoned((32, rows), "f32"))["c"]
    assert_same(c, a.astype(float) @ b.T)


def test_more_operands_than_a_launch_has_tensor_maps(run, rng):
    names = [f"x{i}" for i in range(40)]
    pairs = list(zip(names[::2], names[1::2], strict=True))
    source = "\n".join(
        [
            "@kernel(grid=(1,), stages=2)",
            f"def many({''.join(f'{name}: f16[16, K], ' for name in names)}y: f32[16, 16]):",
            "    acc = zeros((16, 16), f32)",
            "    for k in range(0, K, 16):",
            *(f"        acc += {a}[0:16, k : k + 16] @ {b}[0:16, k : k + 16].T" for a, b in pairs),
            "    y[0:16, 0:16] = acc",
        ]
    )
    x = {name: small_integers(rng, (16, 48), "f16") for name in names}
    y = run(source, **x, y=poisoned((16, 16), "f32"))["y"]
    assert_same(y, sum(x[a].astype(float) @ x[b].T for a, b in pairs))


def test_more_arguments_than_a_launch_takes_are_refused(tilec):
    views = "".join(f"x{i}: f32[A{i}, B{i}, C{i}, D{i}], " for i in range(120))
    total = " + ".join(f"x{i}[1, 2, 3, 4]" for i in range(120))
    source = f"@kernel(grid=(1,))\ndef many({views}y: f32[1]):\n    y[0] = {total}\n"
    error = tilec("compile", tilec.file(source), "-o", "out.ptx", status=1).stderr
    assert error.startswith("kernel.tile:2:") and "a launch takes 512 of 4096" in error


def test_a_tile_of_run_time_length_that_cancels_keeps_its_length(run, rng):
    source = """
        @kernel(grid=(1,))
        def cancel(x: i32[N], y: i32[4, 64]):
            t = x[:]
            y[0, 0:N], y[1, 0:N], y[2, 0:N] = t - t, t ^ t, t <= t
            y[3, 0] = sum(t == t)
    """
    y, expected = poisoned((4, 64), "i32"), poisoned((4, 64), "i32")
    expected[:2, :37], expected[2, :37], expected[3, 0] = 0, 1, 37
    assert_same(run(source, x=small_integers(rng, 37, "i32"), y=y)["y"], expected)


def test_the_host_does_not_take_a_large_u64_for_negative(run):
    source = """
        @kernel(grid=(cdiv(N, 256),))
        def quotients(y: i64[N], n: u64):
            i = program_id(0) * 256 + arange(256)
            y[i] = i // (n % 1000 + 1000).to(i64)
    """
    n = 2**64 - 616
    y = run(source, y=poisoned(2048, "i64"), n=n)["y"]
    assert_same(y, np.arange(2048) // (n % 1000 + 1000))


def test_too_much_shared_memory_is_blamed_on_the_tile_that_takes_it(tilec):
    source = """
        @kernel(grid=(1,), warps=32)
        def few(x: f64[32768], y: f64[16]):
            y[0:16] = gather(x[0:32768], arange(16) * 7, 0)
    """
    report = tilec("compile", tilec.file(source), "-o", "few.ptx", status=1).stderr
    assert "line 3 takes 262144 bytes for a tile of 32768 elements" in report


def test_a_warp_is_whole_again_after_its_atomics_retry(run, rng):
    # Only a GPU can fail this. No barrier comes between the retries and the next sort's shuffles.
    source = """
        @kernel(grid=(1,))
        def rounds(x: i32[R, M, N], y: i32[64, 64], slots: f16[16], new: f16[R, 16], p: i32):
            total = zeros((64, 64), i32)
            for r in range(R):
                if p == 1:
                    total += sort(x[r, :64, :64], 0)
                atomic_xchg(slots[:], new[r], sem="relaxed")
            y[:, :] = total
    """
    x = rng.integers(-999, 999, (6, 64, 64)).astype(np.int32)
    new = rng.integers(0, 2, (6, 16)).astype(np.float16)  # Lanes that find a zero do not retry.
    got = run(source, x=x, y=poisoned((64, 64), "i32"), slots=poisoned(16, "f16"), new=new, p=1)
    assert_same(got["y"], np.sort(x, 1).sum(0))
    assert_same(got["slots"], new[-1])


@pytest.mark.parametrize("type_name", ["i32", "u32", "i16"])
def test_extremes_of_negated_integers(run, rng, type_name):
    # Only a GPU can fail this: ptxas dropped a sign when it merged two maxima into one instruction.
    source = """
        @kernel(grid=(1,), warps=1)
        def extremes(x: T[32, 16], y: T[32, 16], most: T[32], least: T[32], T: const):
            most[:] = max(-minimum(x[:, :], y[:, :]), 1)
            least[:] = min(-x[:, :], 1)
    """
    x, y = (rng.integers(-999, 999, (32, 16)).astype(DTYPES[type_name]) for _ in range(2))
    most, least = poisoned(32, type_name), poisoned(32, type_name)
    got = run(source, defines={"T": type_name}, x=x, y=y, most=most, least=least)
    assert_same(got["most"], (-np.minimum(x, y)).max(1))
    assert_same(got["least"], (-x).min(1))


@pytest.mark.parametrize("term", ["k - x[i]", "(2 * k - 1) * x[i]", "(k - 1) * x[i] + k"])
def test_extremes_of_negations_that_unrolling_reveals(run, rng, term):
    source = f"""
        @kernel(grid=(1,), warps=1)
        def extremes(x: i32[3, 32], most: i32[32]):
            m = most[:]
            for i in range(3):
                k = i.to(i32)
                m = maximum(m, {term})
            most[:] = m
    """
    x, most = (rng.integers(-999, 999, shape, np.int32) for shape in ((3, 32), 32))
    terms = [eval(term, {"x": x, "i": i, "k": i}) for i in range(3)]
    assert_same(run(source, x=x, most=most)["most"], np.max([most, *terms], 0))


def test_unaligned_rows_that_are_certainly_inside_their_view(run, rng):
    source = """
        @kernel(grid=(1,), warps=8)
        def totals(x: i16[N, N], y: i32[N]):
            y[:] = sum(x[0:N, :] ^ x[0:N, 1 : 1 + N], 1)
    """
    x = rng.integers(-999, 999, (37, 37)).astype(np.int16)
    shifted = np.pad(x[:, 1:], ((0, 0), (0, 1)))
    assert_same(run(source, x=x, y=poisoned(37, "i32"))["y"], (x ^ shifted).sum(1, np.int32))
