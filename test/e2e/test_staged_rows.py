"""Blocks of short unaligned rows, which move as one span through shared memory."""

import numpy as np
import pytest
from harness import assert_same, poisoned

CENTRE = """
    @kernel(grid=(M,))
    def centre(x: T[M, N], w: T[N], y: T[M, N], T: const = i16):
        row = x[program_id(0), :]
        y[program_id(0), :] = (max(row) - row + w[:]).to(T)
"""
TYPES = {"i8": np.int8, "i16": np.int16, "i32": np.int32}


def small(rng, shape, type_name="i16"):
    return rng.integers(-30, 0, shape).astype(TYPES[type_name])


@pytest.mark.parametrize(
    ("m", "n", "type_name", "flags"),
    [
        (1, 1, "i8", ["--offset=x=3"]),
        (600, 9, "i16", []),
        (300, 1, "i32", ["--pad=x=2", "--pad=y=1"]),
        (300, 13, "i8", ["--offset=x=5", "--offset=y=127"]),
        (131, 32, "i16", ["--offset=y=1"]),
        (70, 65, "i32", ["--offset=x=1"]),
        (70, 97, "i16", ["--pad=x=4"]),
        (33, 255, "i16", ["--pad=y=1", "--offset=x=7"]),
        (9, 513, "i16", []),
        (5, 1023, "i8", ["--pad=x=1", "--pad=y=2"]),
    ],
)
def test_rows_at_any_address_and_stride(run, device, rng, m, n, type_name, flags):
    x, w = small(rng, (m, n), type_name), small(rng, n, type_name)
    y = poisoned((m, n), type_name)
    result = run(CENTRE, *flags, defines={"T": type_name}, x=x, w=w, y=y)
    assert not device.target or result.variant.startswith("unaligned")
    assert_same(result["y"], x.max(axis=1, keepdims=True) - x + w)


def test_in_place(run, rng):
    x, w = small(rng, (200, 45)), small(rng, 45)
    result = run(CENTRE, defines={"N": 45}, x=x, w=w, y="@x")
    assert_same(result["x"], x.max(axis=1, keepdims=True) - x + w)


def test_what_lies_outside_the_view_reads_as_zero(run, rng):
    source = """
        @kernel(grid=(3, 3))
        def pad(x: i16[B, M, 21], y: i16[3, 192, 32]):
            b, i = program_id(1), program_id(0) * 64
            y[b, i : i + 64, :] = x[b, i : i + 64, 0:32]
    """
    x = small(rng, (2, 70, 21))
    y = run(source, x=x, y=poisoned((3, 192, 32), "i16"))["y"]
    assert_same(y, np.pad(x, ((0, 1), (0, 122), (0, 11))))


def test_a_load_sees_an_earlier_store(run, rng):
    source = """
        @kernel(grid=(M,))
        def twice(x: i16[M, 37], y: i16[M, 37], z: i16[M]):
            i = program_id(0)
            y[i, :] = -x[i, :]
            z[i] = max(y[i, 1:])
    """
    x = small(rng, (100, 37))
    result = run(source, x=x, y=poisoned((100, 37), "i16"), z=poisoned((100,), "i16"))
    assert_same(result["z"], (-x[:, 1:]).max(axis=1))


@pytest.mark.parametrize("n", [19, 55, 1152])
def test_lanes_agree_on_places_and_scalars(run, rng, n):
    source = """
        @kernel(grid=(M, B))
        def rank(x: i16[B, M, N], bias: i16[M], y: i32[B, M, N], best: i32[B, M]):
            b, i = program_id(1), program_id(0)
            row = x[b, i, :].to(i32) + bias[i]
            y[b, i, :] = row * arange(N) - sum(row)
            best[b, i] = min(where(row == max(row), arange(N), N))
    """
    m = 3 + 4000 // n
    x, bias = small(rng, (2, m, n)), small(rng, m)
    y, best = poisoned(x.shape, "i32"), poisoned((2, m), "i32")
    result = run(source, "--offset=y=1", x=x, bias=bias, y=y, best=best)
    rows = x.astype(np.int32) + bias[:, None]
    assert_same(result["y"], rows * np.arange(n) - rows.sum(axis=2, keepdims=True))
    assert_same(result["best"], rows.argmax(axis=2))


def test_rows_that_are_made_from_nothing(run):
    source = """
        @kernel(grid=(M,))
        def count(y: i32[M, N], z: i32[M]):
            y[program_id(0), :] = arange(N) + 1000 * program_id(0)
            z[program_id(0)] = sum(arange(N))
    """
    result = run(source, y=poisoned((70, 77), "i32"), z=poisoned(70, "i32"))
    assert_same(result["y"], np.arange(77) + 1000 * np.arange(70)[:, None])
    assert_same(result["z"], np.full(70, 77 * 38))
