"""from_triton takes its values from the live objects, and notices when they change."""

import copy
import gc
import weakref
from dataclasses import dataclass
from types import SimpleNamespace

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
