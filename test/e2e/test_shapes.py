"""Reshapes, slices, joins and gathers of tiles, and matmuls of odd shapes, against NumPy."""

import numpy as np
import pytest
from harness import DTYPES, assert_same, poisoned


def apply(run, x, expression, expected, type_name="f32"):
    source = f"""
        @kernel(grid=(1,))
        def k(x: {type_name}{list(x.shape)}, y: {type_name}{list(expected.shape)}):
            t = x[...]
            y[...] = {expression}
    """
    assert_same(run(source, x=x, y=poisoned(expected.shape, type_name))["y"], expected)


@pytest.mark.parametrize(
    ("before", "after"), [((3, 5), (5, 3)), ((96,), (4, 24)), ((6, 7, 10), (21, 20))]
)
def test_any_reshape(run, rng, before, after):
    x = rng.standard_normal(before, np.float32)
    apply(run, x, f"t.reshape{after}", x.reshape(after))


def test_minus_one_may_stand_for_a_run_time_length(run, rng):
    source = """
        @kernel(grid=(1,))
        def k(x: f32[3, N], y: f32[N, 1], z: f32[3, 1, N]):
            y[...] = x[1:2, :].reshape(-1, 1)
            z[...] = x[...].reshape(3, 1, -1) + x[...].reshape(-1, 1, N) + x[0].reshape(-1, N)
    """
    x = rng.integers(-9, 9, (3, 37)).astype(np.float32)
    got = run(source, x=x, y=poisoned((37, 1), "f32"), z=poisoned((3, 1, 37), "f32"))
    assert_same(got["y"], x[1, :, None])
    assert_same(got["z"], (2 * x + x[0])[:, None])


@pytest.mark.parametrize(
    "index", [":, 32:", ":, 1::2", "3:11, 5:50:3", "7", "..., -1", "None, 2, :-9"]
)
def test_slices_and_indices_keep_every_bit(run, rng, index):
    x = rng.choice(np.array([-0.0, np.nan, np.inf, 1.5, -2, 3], np.float16), (12, 64))
    apply(run, x, f"t[{index}]", eval(f"x[{index}]"), "f16")


def test_split_and_join(run, rng):
    x = rng.standard_normal((24, 16, 2), np.float32)
    apply(run, x, "join(split(t)[1], -split(t)[0])", np.stack([x[..., 1], -x[..., 0]], -1))


def test_gather_gives_zero_outside(run, rng):
    x = rng.standard_normal((5, 12), np.float32)
    expected = np.pad(x, ((0, 0), (2, 6)))[:, ::-1]
    apply(run, x, "gather(t + 0, (17 - arange(20))[None, :], 1)", expected)


@pytest.mark.parametrize("type_name", ["bf16", "f32"])
def test_matrix_times_vector_over_a_fixed_axis(run, rng, type_name):
    source = """
        @kernel(grid=(cdiv(M, 24),))
        def matvec(a: T[M, K], v: T[K], y: f32[M], T: const):
            i = program_id(0) * 24
            y[i : i + 24] = a[i : i + 24, :] @ v[:]
    """
    a, v = (rng.integers(-3, 4, shape).astype(DTYPES[type_name]) for shape in [(50, 96), 96])
    y = run(source, defines={"T": type_name, "K": 96}, a=a, v=v, y=poisoned(50, "f32"))["y"]
    assert_same(y + 0, a.astype(np.float64) @ v.astype(np.float64) + 0)
