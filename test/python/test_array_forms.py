"""Outputs that are left out, types that follow the arrays, any strides, DLPack and pickling."""

import contextlib
import pickle

import numpy as np
import pytest
from harness import EXAMPLES
from numpy.testing import assert_array_equal

import tilec
from tilec import _dlpack, _outputs, _strides

SOURCE = """
@kernel(grid=(cdiv(M, 8), cdiv(N, 8)))
def add(x: T[M, N], y: T[M, N], z: T[M, N], more: i32 = 0, T: const = f32):
    i, j = program_id(0) * 8, program_id(1) * 8
    z[i : i + 8, j : j + 8] = x[i : i + 8, j : j + 8] + y[i : i + 8, j : j + 8] + more

@kernel(grid=(M,))
def negate(x: f32[M, N], y: f32[M, N]):
    y[program_id(0), :] = -x[program_id(0), :]
"""


@pytest.fixture(scope="module")
def kernels():
    return tilec.load_source(SOURCE, device="interpreter")


@pytest.fixture
def copies(monkeypatch):
    """The names of the arguments that were copied."""
    names, read = [], _strides.read_array
    monkeypatch.setattr(_strides, "read_array", lambda n, a: names.append(n) or read(n, a))
    return names


def numbers(*shape, dtype=np.float32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype) % 11


@pytest.mark.parametrize(
    ("grid", "body", "is_whole"),
    [
        ("cdiv(N, 8)", "y[i : i + 8] = 1", True),
        ("cdiv(N, 8)", "j = i + arange(8); store(y[j], 1, mask=j < N)", True),
        ("1", "for k in range(0, N, 8): y[k : k + 8] = 1", True),
        ("N // 8", "y[i : i + 8] = 1", False),
        ("cdiv(N, 8)", "y[i : i + 4] = 1", False),
        ("cdiv(N, 8)", "y[i + 1 : i + 9] = 1", False),
        ("cdiv(N, 8)", "if x[i] > 0: y[i : i + 8] = 1", False),
        ("cdiv(N, 8)", "if i > 8: return\n    y[i : i + 8] = 1", False),
        ("cdiv(N, 8)", "store(y[i : i + 8], 1, mask=x[i : i + 8] > 3)", False),
    ],
)
def test_an_output_is_zeroed_unless_it_is_written_whole(monkeypatch, grid, body, is_whole):
    source = f"""
@kernel(grid=({grid},))
def k(x: f32[N], y: f32[N]):
    i = program_id(0) * 8
    {body}

@graph
def twice(x: f32[N], y: f32[N], z: f32[2, N]):
    k(x, y)
    k(x, z[0])
"""
    module, x, expected = (
        tilec.load_source(source, device="interpreter"),
        numbers(21),
        np.zeros(21, "f4"),
    )
    module.k(x, expected)
    zeroed, allocate = [], _outputs.allocate
    monkeypatch.setattr(_outputs, "allocate", lambda *a: zeroed.append(a[2]) or allocate(*a))
    assert_array_equal(module.k(x), expected)
    y, z = module.twice(x)
    assert_array_equal([y, *z], [expected, expected, 0 * expected])
    assert zeroed == [not is_whole, not is_whole, True]


def test_the_shape_of_an_output():
    source = """
    @kernel(grid=(1,))
    def k(x: f32[N], y: i16[cdiv(N, n), (N - 9) // 4 + 1, max(n, 2) if N > 2 else 1],
          z: u8[P], n: i32):
        y[0, 0, 0], z[0] = 1, 1
    """
    k, z = tilec.load_source(source, device="interpreter").k, np.zeros(1, np.uint8)
    y = k(numbers(7), z=z, n=3)
    assert (y.shape, y.dtype) == ((3, 1, 3), np.int16)
    with pytest.raises(
        tilec.ArgumentError, match="'z' cannot be left out, since no other gives its size 'P'"
    ):
        k(numbers(7), n=3)
    with pytest.raises(tilec.ArgumentError, match="'n' is missing"):
        k(numbers(7), z=z)


def test_a_type_follows_the_arrays(kernels):
    for dtype in (np.int8, np.float64, np.float32):
        z = kernels.add(numbers(3, 9, dtype=dtype), numbers(3, 9, dtype=dtype), more=1)
        assert z.dtype == dtype
        assert_array_equal(z, 2 * numbers(3, 9) + 1)
    with pytest.raises(
        tilec.ArgumentError, match="'y' holds f32, but needs i8, since it has the type T"
    ):
        kernels.add(numbers(3, 9, dtype=np.int8), numbers(3, 9))
    fixed = tilec.load_source(SOURCE, device="interpreter", T="f64").add
    with pytest.raises(tilec.ArgumentError, match="'x' holds f32, but needs f64"):
        fixed(numbers(3, 9), numbers(3, 9))


def test_a_type_may_have_no_default_and_one_that_is_computed_stays():
    source = """
    @kernel(grid=(1,))
    def total(x: T[N], y: SUM[1], T: const, SUM: const = f64 if T == f64 else f32):
        y[0] = sum(x[:])

    @kernel(grid=(1,))
    def fill(y: i32[1], VALUE: const = 1):
        y[0] = VALUE
    """
    total = tilec.load_source(source, device="interpreter", VALUE=3).total
    assert [total(np.ones(5, t)).dtype for t in ("f2", "f8", "f4")] == ["f4", "f8", "f4"]
    with pytest.raises(tilec.ArgumentError, match="'y' holds f16, but needs f32"):
        total(np.ones(5, "f2"), np.ones(1, "f2"))


def test_a_matmul_reads_transposed_operands_where_they_lie(copies):
    options = {"BM": 64, "BN": 64, "BK": 64, "switches": {"split": 1, "repack": False}}
    gemm = tilec.load(EXAMPLES / "gemm.tile", device="sim", **options).gemm
    a, b = numbers(72, 88, dtype=np.float16) - 5, numbers(40, 72, dtype=np.float16) - 5
    assert_array_equal(gemm(a.T, b.T), a.T.astype("f4") @ b.T)
    assert copies == []
    with pytest.raises(tilec.ArgumentError, match=r"'b' is taken with its axes as \(1, 0\)"):
        gemm(a, b.T)


@pytest.mark.parametrize(
    ("cut", "copied"),
    [
        (lambda whole: whole[:10, :10].T, []),
        (lambda whole: whole[:10, 1::2], ["x", "y", "z"]),
        (lambda whole: whole[9::-1, :10], ["x", "y", "z"]),
    ],
)
def test_any_strides_work_in_place(kernels, copies, cut, copied):
    whole, expected = numbers(20, 20), numbers(20, 20)
    cut(expected)[...] *= 2
    kernels.add(cut(whole), cut(whole), cut(whole))
    assert_array_equal(whole, expected)
    assert copies == copied


def test_rows_are_not_read_as_columns(kernels, copies):
    assert_array_equal(kernels.negate(numbers(5, 7).T), -numbers(5, 7).T)
    assert copies == ["x"]


def test_copies_keep_the_rules_on_overlap(kernels):
    whole = numbers(4, 16)
    kernels.negate(whole[:, ::2], whole[:, 1::2])
    assert_array_equal(whole[:, 1::2], -numbers(4, 16)[:, ::2])
    with pytest.raises(tilec.ArgumentError, match="may partly overlap"):
        kernels.negate(whole[:, :14:2], whole[:, 2::2])
    repeated = np.lib.stride_tricks.as_strided(whole, (4, 16), (64, 0))
    assert_array_equal(kernels.negate(repeated), -repeated)
    with pytest.raises(tilec.ArgumentError, match="its elements overlap each other"):
        kernels.negate(numbers(4, 16), repeated)


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_shortcut_keeps_types_and_strides_apart(gpu, library):
    add, on_gpu = tilec.load_source(SOURCE).add, getattr(gpu, library)
    for dtype, is_turned in [("f4", False), ("f4", True), ("i2", False)] * 2:
        x, z = numbers(9, 9, dtype=dtype), on_gpu(np.zeros((9, 9), dtype))
        turned = on_gpu(x)
        turned.part = x.T if is_turned else x
        add(turned, on_gpu(x), z)
        assert_array_equal(z.numpy(), x + (x.T if is_turned else x))


class Exporter:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_dlpack(kernels):
    x, z = numbers(9, 5), np.zeros((5, 9), np.float32)
    kernels.add(Exporter(x.T), x.T, Exporter(z))
    assert_array_equal(z, 2 * x.T)
    z.flags.writeable = False
    with pytest.raises(tilec.ArgumentError, match="'z' is read-only"):
        kernels.add(x.T, x.T, Exporter(z))
    with pytest.raises(tilec.ArgumentError, match="'x' holds a type that is not one of tilec's"):
        kernels.negate(Exporter(x.astype(complex)), x)


def test_dlpack_on_a_gpu_is_waited_for(gpu, monkeypatch):
    arrays = {"x": gpu.torch(numbers(2, 8)), "y": gpu.torch(np.zeros((2, 8), np.float32))}
    element = tilec._elements.BY_NAME["f32"]
    export = lambda name, _: _dlpack.Export(1, arrays[name].address, element, [2, 8], None, 0, True)  # noqa: E731
    monkeypatch.setattr(_dlpack, "export", export)
    monkeypatch.setattr(_dlpack, "on_gpu", contextlib.nullcontext)
    negate, foreign = tilec.load_source(SOURCE).negate, Exporter(np.zeros(1))
    assert gpu.waits_in(lambda: negate(foreign, foreign))[1] == {_dlpack.STREAM}
    assert_array_equal(arrays["y"].numpy(), -numbers(2, 8))


def test_jax_arrays_are_read_and_never_written(kernels):
    jnp = pytest.importorskip("jax.numpy")
    x = jnp.asarray(
        numbers(3, 9), jnp.bfloat16, device=pytest.importorskip("jax").devices("cpu")[0]
    )
    z = kernels.add(x, x)
    assert (type(z), z.dtype) == (type(x), x.dtype) and (z == 2 * x).all()
    assert not jnp.zeros_like(x).any()
    with pytest.raises(tilec.ArgumentError, match="'z' is read-only"):
        kernels.add(x, x, z)


def test_modules_and_kernels_pickle(gpu, tmp_path):
    module, x = tilec.load_source(SOURCE, T="i16"), numbers(2, 8, dtype=np.int16)
    (tmp_path / "k.tmod").write_bytes(module.compile())
    z = gpu.torch(0 * x)
    pickle.loads(pickle.dumps(tilec.load(tmp_path / "k.tmod"))).add(gpu.torch(x), gpu.torch(x), z)
    assert_array_equal(z.numpy(), 2 * x)
    assert_array_equal(pickle.loads(pickle.dumps(module.add))(x, x), 2 * x)
