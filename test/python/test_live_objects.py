"""from_triton takes its values from the live objects, and notices when they change."""

import copy
import enum
import gc
import weakref
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
import triton
import triton.language as tl
import triton_helpers
from triton import language
from triton.language import store as put
from triton_helpers import step as helpers_step

import tilec
from tilec import from_triton

STEP = tl.constexpr(1000)  # triton_helpers has its own.
TABLE = {"a": 1, tl.int8: 2}


def result_of(kernel, *args):
    out = np.full(1, -1, np.int64)
    from_triton(kernel)[1,](out, *args)
    return out[0]


@pytest.fixture(params=["host", "gpu"])
def result(request):
    """result_of, in both paths of a launch: a GPU's second one takes a shortcut."""

    def on_gpu(kernel, *args):
        out = request.getfixturevalue("gpu").torch(np.full(1, -1, np.int64))
        from_triton(kernel)[1,](out, *args)
        return out.numpy()[0]

    return result_of if request.param == "host" else on_gpu


@triton.jit
def negate(x):
    return -x


def adding(amount):
    @triton.jit
    def add(x, AMOUNT: tl.constexpr = amount):
        return x + AMOUNT

    return add


def test_a_global_may_change_deep_inside():
    @triton.jit
    def kernel(out):
        tl.store(out, nested[0][0])

    nested, out = ([1],), np.int32([0])
    for value in (5, 6):
        nested[0][0] = value
        from_triton(kernel)[(1,)](out)
        assert out[0] == value


def test_names_come_from_the_live_objects(monkeypatch):
    @triton.jit
    def kernel(out):
        put(
            out, triton_helpers.step(STEP) + helpers_step(triton_helpers.STEP) * language.cdiv(4, 2)
        )

    assert result_of(kernel) == 1050
    monkeypatch.setattr(triton_helpers, "STEP", tl.constexpr(20))
    assert result_of(kernel) == 1100


def test_closures_of_one_function_stay_apart():
    def adder(amount, inner):
        @triton.jit
        def add(x):
            return inner(x) + amount

        return add

    twice = adder(tl.constexpr(100), adder(tl.constexpr(20), negate))

    @triton.jit
    def kernel(out, x):
        tl.store(out, twice(x))

    assert result_of(kernel, 3) == 117


def test_constexpr_functions_run_at_compile_time(monkeypatch):
    @triton.constexpr_function
    def power_above(n):
        power = TABLE["a"]
        while power <= n:
            power *= TABLE[tl.int8]
        return power

    @triton.jit
    def kernel(out, N: tl.constexpr):
        tl.store(out, tl.sum(tl.arange(0, power_above(N))))

    assert result_of(kernel, 5) == sum(range(8))
    monkeypatch.setitem(TABLE, "a", 16)
    assert result_of(kernel, 5) == sum(range(16))


def test_rewritten_source_is_used():
    @triton.jit
    def kernel(out):
        tl.store(out, PLACEHOLDER)  # noqa: F821

    kernel._unsafe_update_src(kernel.src.replace("PLACEHOLDER", "7"))
    assert result_of(kernel) == 7


def test_a_default_has_the_value_that_it_had_at_the_def(result):
    STEP, sizes, add = 3, iter([20]), adding(100)

    @triton.jit
    def helper(
        A: tl.constexpr = STEP,
        B: tl.constexpr = next(  # noqa: B008
            sizes,
        ),
        F: tl.constexpr = add,
        UNUSED: tl.constexpr = sizes,
    ):
        return F(A + B)

    @triton.jit
    def kernel(out):
        tl.store(out, helper())

    STEP = 4
    assert result(kernel) == 123
    helper.fn.__defaults__ = (5, 6, negate, None)
    assert result(kernel) == -11


def test_whatever_changes_between_launches_is_noticed(result, monkeypatch):
    class Sizes:
        X = tl.constexpr(1)

    @triton.jit
    def seven():
        return 7

    @triton.jit
    def kernel(out):
        tl.store(out, act(Sizes.X) + wrapped + seven() + min(0, 0))

    act, wrapped = adding(10), tl.constexpr(100)
    assert result(kernel) == 118
    act = adding(20)
    assert result(kernel) == 128
    Sizes = type("Sizes", (), {"X": 2})  # noqa: F811
    assert result(kernel) == 129
    Sizes.X = 3
    assert result(kernel) == 130
    wrapped.value = 200
    assert result(kernel) == 230
    seven._unsafe_update_src(seven.src.replace("7", "8"))
    assert result(kernel) == 231
    monkeypatch.setitem(globals(), "min", lambda *_: 9)
    with pytest.raises(tilec.CompileError, match="'min' is a value of type function"):
        result(kernel)
    monkeypatch.setitem(globals(), "min", adding(0))
    assert result(kernel) == 231


def test_a_shortcut_follows_tritons_knobs(gpu, monkeypatch):
    @triton.jit
    def kernel(x):
        tl.store(x, tl.load(x) * 3 + 1)

    x = gpu.torch(np.ones(1, np.float32))
    assert "contract" in from_triton(kernel)[1,](x).asm["mlir"]
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "0")
    assert "contract" not in from_triton(kernel)[1,](x).asm["mlir"]


def test_a_function_that_was_added_to_triton_is_used(monkeypatch):
    @triton.jit
    def kernel(out, N: tl.constexpr):
        tl.store(out, tl.abs(tl.sum(tl.arange(0, N).to(tl.int64))))

    monkeypatch.setattr(tl, "abs", negate)
    assert result_of(kernel, 4) == -6


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Tile:
    rows: int
    inner: object = None
    columns = 10

    @property
    def area(self):
        return self.rows * self.columns

    @property
    def store(self):
        raise NotImplementedError


def test_an_object_has_its_attributes_wherever_it_is_passed(result):
    usual = Tile(2, SimpleNamespace(bias=300))

    @triton.jit
    def measure(T: tl.constexpr):
        return T.area + T.inner.bias + getattr(T, "columns", 0) * 100 + getattr(T, "depth", 0)

    @triton.jit
    def kernel(out, T: tl.constexpr):
        tl.store(out, measure(T) * (-1 if usual == T else 1))

    assert result(kernel, Tile(3, usual.inner)) == 1330
    assert result(kernel, Tile(2, SimpleNamespace(bias=300))) == -1320
    usual.inner.bias = 400
    assert result(kernel, Tile(2, SimpleNamespace(bias=300))) == 1320
    assert result(kernel, usual) == -1420


class Plain:
    def __init__(self, rows):
        self.rows = rows


@pytest.mark.parametrize("make", [Tile, Plain])
def test_a_new_object_for_each_launch_piles_nothing_up(result, monkeypatch, make):
    @triton.jit
    def kernel(out, T: tl.constexpr):
        tl.store(out, T.rows)

    monkeypatch.setattr(tilec._triton.function, "_MOST_CHOICES", 2)
    made = []
    for rows in [3, 4] * 8:
        made.append(weakref.ref(value := make(rows)))
        assert result(kernel, value) == rows
    gc.collect()
    assert len(from_triton(kernel)._by_text) == 2 and sum(bool(ref()) for ref in made) <= 6


def test_a_copy_of_an_autotuner_has_its_own_configs():
    @triton.autotune([triton.Config({"N": 1})], key=[])
    @triton.jit
    def kernel(out, N: tl.constexpr):
        tl.store(out, N)

    assert result_of(kernel) == 1
    other = copy.copy(kernel)
    other.configs = [triton.Config({"N": 2})]
    assert (result_of(other), result_of(kernel)) == (2, 1)


class Mode(enum.Enum):
    A = 1
    B = 2
    ALSO_B = 2

    @property
    def width(self):
        return 10 * self.value


class Level(enum.IntEnum):
    OFF = 0
    HIGH = 2


class Kind(str, enum.Enum):  # noqa: UP042
    B = "b"


class Access(enum.Flag):
    READ = 1
    WRITE = 2
    RUN = 4


class Activation(enum.Enum):
    NEGATE = negate
    TILE = Tile(3)
    HANDLE = object()


class Point(NamedTuple):
    x: int
    y: int = 7


VALUES = {
    "m.value == 2": [Mode.B, Mode.A, Level.HIGH],
    "m == Mode.B": [Mode.ALSO_B, Mode.A, Level.HIGH, 2, "Mode.B"],
    "m is Level.HIGH": [Level.HIGH, Level.OFF],
    "m == 2": [Mode.B, Level.HIGH],
    "m == 'b'": [Kind.B, Mode.B],
    "m.name == 'B'": [Mode.ALSO_B, Kind.B, Level.HIGH],
    "not m": [Mode.A, Level.OFF, Access(0)],
    "isinstance(m, Mode)": [Mode.A, Level.HIGH],
    "m.width + Mode(1).width + Mode['B'].value": [Mode.B],
    "Access.WRITE in m": [Access.READ | Access.WRITE, Access.READ | Access.RUN],
    "m.inner.value + m.rows": [Tile(30, Mode.B)],
    "m == Activation.HANDLE": [Activation.HANDLE, Activation.NEGATE],
    "m.value.area": [Activation.TILE],
    "m.inner.y * 10 + m.inner[0] + Point(0).y": [Tile(0, Point(1, 2))],
    "len(m.inner + [1]) + (m.inner == [5])": [Tile(0, [5])],
}


@pytest.mark.parametrize("text", VALUES)
def test_a_constant_means_what_it_does_in_python(text):
    @triton.constexpr_function
    def compute(m):
        return EXPRESSION  # noqa: F821

    @triton.jit
    def kernel(out, M: tl.constexpr):
        tl.store(out, compute(M))

    compute._unsafe_update_src(compute.src.replace("EXPRESSION", text))
    for m in VALUES[text]:
        assert result_of(kernel, m) == eval(text), m


def test_a_member_may_hold_a_function():
    @triton.jit
    def kernel(out, x, T: tl.constexpr):
        tl.store(out, T.inner.value(x) + Activation.TILE.value.rows)

    assert result_of(kernel, 5, Tile(0, Activation.NEGATE)) == -2


def test_a_constant_with_operators_of_its_own_is_refused():
    class Loose(enum.IntEnum):
        A = 1

        def __eq__(self, other):
            return True

    class Anything(Plain):
        __eq__ = Loose.__eq__

    @triton.jit
    def kernel(out, M: tl.constexpr):
        tl.store(out, M == 2)

    with pytest.raises(tilec.ArgumentError, match="'M' is <Loose.A: 1>, which a kernel cannot use"):
        result_of(kernel, Loose.A)
    with pytest.raises(tilec.ArgumentError, match="equals 2 by its own __eq__"):
        result_of(kernel, Anything(1))


def test_an_error_names_the_users_object():
    @triton.jit
    def kernel(out, T: tl.constexpr):
        tl.store(out, T.depth)

    with pytest.raises(tilec.CompileError, match="a value of type Tile has no member 'depth'"):
        result_of(kernel, Tile(1))


def test_the_package_on_disk_is_not_read(tmp_path, monkeypatch):
    (package := tmp_path / "edited_package").mkdir()
    (package / "__init__.py").write_text("")
    (package / "fills.py").write_text(
        "import triton, triton.language as tl\nV = tl.constexpr(2)\n"
        "@triton.jit\ndef fill(y):\n    tl.store(y, V)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    from edited_package.fills import fill

    (package / "__init__.py").write_text("from . import fills\nfills.V = 3\n")
    tilec.from_triton(fill, device="interpreter")[(1,)](y := np.zeros(1, np.int32))
    assert y[0] == 2


@tl.core._aggregate
class Cursor:
    at: tl.tensor
    STEP: tl.constexpr

    @triton.constexpr_function
    def __init__(self, at, step):
        self.at = at
        self.STEP = tl.constexpr(step)

    @triton.jit
    def moved(self):
        return Cursor(self.at + self.STEP, self.STEP)

    @triton.jit
    def __getitem__(self, i):
        return tl.load(self.at + i)


def test_an_aggregate_with_its_own_constructor():
    @triton.jit
    def kernel(x, n):
        cursor = Cursor(x, 3)
        for _ in range(n):
            cursor = cursor.moved()
        tl.store(x + tl.arange(0, cursor.STEP - 1), cursor[1])

    x = np.arange(16, dtype=np.int32)
    tilec.from_triton(kernel)[1,](x, 4)
    assert x[:3].tolist() == [13, 13, 2]


@pytest.mark.skipif(not hasattr(triton, "aggregate"), reason="it needs Triton 3.9")
def test_an_aggregate_with_defaults_and_a_base():
    @triton.aggregate
    class Base:
        value: tl.tensor
        SCALE: tl.constexpr = tl.constexpr(5)

        @triton.jit
        def scaled(self):
            return self.value * self.SCALE

    @triton.aggregate
    class Shifted(Base):
        SHIFT: tl.constexpr = tl.constexpr(2)

    @triton.jit
    def kernel(x):
        item = tl.aggregate_replace(Shifted(tl.load(x)), SCALE=7)
        tl.atomic_store(x, item.scaled() + item.SHIFT)

    x = np.int32([3])
    tilec.from_triton(kernel)[1,](x, sched4reg=True, enable_fp_fusion=None)
    assert x[0] == 23
