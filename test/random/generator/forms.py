"""The lists of forms, and the calls through which one form asks for another.

A value form is given the shape to make and a type to aim for, and may return any type. It comes
with a function that gives its weight for a shape, 0 where it does not apply.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from .elements import BOOL, ELEMENTS, F32, I32, Element
from .kernel import Kernel, Shape, Value, fit_bound, shape_text

ValueMaker = Callable[[Kernel, Shape, Element], Value]
StatementMaker = Callable[[Kernel], None]
Weight = Callable[[Kernel, Shape], float]
M = TypeVar("M", ValueMaker, StatementMaker)

MAX_DEPTH = 5
EXACT = 2**21  # Sums within this are exact in f32, on tensor cores too.


@dataclass(frozen=True)
class Form(Generic[M]):
    make: M
    weight: Weight
    is_leaf: bool

    def __str__(self) -> str:
        return self.make.__name__


VALUES: list[Form[ValueMaker]] = []
STATEMENTS: list[Form[StatementMaker]] = []


def _adder(forms: list[Form[M]], weight: float | Weight, is_leaf: bool) -> Callable[[M], M]:
    def add(make: M) -> M:
        forms.append(Form(make, weight if callable(weight) else lambda *_: weight, is_leaf))
        # The first is what a failure shrinks to. Nothing depends on the order of imports.
        forms.sort(key=lambda form: (str(form) not in ("block_load", "block_store"), str(form)))
        return make

    return add


def value_form(weight: float | Weight, leaf: bool = False) -> Callable[[ValueMaker], ValueMaker]:
    return _adder(VALUES, weight, leaf)


def statement_form(
    weight: float | Weight, leaf: bool = False
) -> Callable[[StatementMaker], StatementMaker]:
    return _adder(STATEMENTS, weight, leaf)


def _choose_form(k: Kernel, forms: list[Form[M]], shape: Shape) -> Form[M]:
    eagerness = (MAX_DEPTH - k.depth) / 2 if k.fuel > 0 else 0
    weights = {f: f.weight(k, shape) * (1 if f.is_leaf else max(eagerness, 0)) for f in forms}
    form = k.choose.weighted("form", weights)
    k.fuel -= not form.is_leaf
    return form


def any_element(k: Kernel) -> Element:
    return k.choose.pick("element", ELEMENTS, [4, 2, 2, 1, 1, 1, 3, 2, 1, 1, 1, 1, 1, 1, 1])


def any_shape(k: Kernel) -> Shape:
    rank = k.choose.weighted("rank", {1: 3, 0: 1, 2: 6, 3: 2, 4: 1})
    shape: Shape = ()
    for _ in range(2 if k.style.is_matrix else rank):
        sizes = [size for size in k.style.sizes if k.fits((*shape, size))]
        shape = (*shape, k.choose.pick("size", sizes or [1]))
    return shape


def loose_value(k: Kernel, shape: Shape, element: Element) -> Value:
    """A value of this shape, and often of this type."""
    with k.choose.section("value"):
        form = _choose_form(k, VALUES, shape)
        k.depth += 1
        result = form.make(k, shape, element)
        k.depth -= 1
    assert result.shape == shape, form
    return result


def value(k: Kernel, shape: Shape, element: Element) -> Value:
    return convert(loose_value(k, shape, element), element)


def narrower_shape(k: Kernel, shape: Shape) -> Shape:
    """A shape that broadcasts to `shape`."""
    if not shape or not k.choose.chance("broadcast", 0.4):
        return shape
    kept = shape[k.choose.weighted("dropped", {0: 4, 1: 1, len(shape): 1}) :]
    return tuple(1 if k.choose.chance("unit", 0.5) else size for size in kept)


def condition(k: Kernel, shape: Shape) -> Value:
    """Bools that are neither nearly all true nor nearly all false."""
    if not shape and k.choose.chance("counted", 0.7):
        counter = k.choose.pick("counter", k.counters)
        test = k.choose.pick("test", ["% 2 == 0", "% 3 == 1", "> 0", f"< {counter.limit // 2}"])
        return Value(f"({counter} {test})", (), BOOL, 1)
    if shape and k.choose.chance("edge", 0.5):
        axis = k.choose.between("axis", 0, len(shape) - 1)
        edge = k.choose.between("edge", 0, int(shape[axis]))
        limit = k.choose.pick("limit", [f"{edge}", f"{edge & ~7}", f"{edge & ~3} + 4 * p0"])
        if k.choose.chance("runs", 0.3):
            runs = aligned_runs(k, shape, axis)
            test = k.choose.pick("test", ["< 0", "> -2", "== 0"])
            return k.let(spread(f"{runs} {test}", shape), shape, BOOL)
        test = k.choose.pick("test", ["<", ">=", "<=", ">", "!="])
        return k.let(spread(f"{positions(shape, axis)} {test} {limit}", shape), shape, BOOL)
    subject = loose_value(k, shape, any_element(k))
    return subject if subject.element == BOOL else k.let(f"{subject} > 0", shape, BOOL)


def statements(k: Kernel, weights: list[float]) -> None:
    for _ in k.choose.repeat("statement", weights):
        _choose_form(k, STATEMENTS, ()).make(k)


def positions(shape: Shape, axis: int) -> str:
    """Each element's place along one axis, ready to broadcast."""
    after = len(shape) - 1 - axis
    return f"arange({shape[axis]})" + (f"[:{', None' * after}]" if after else "")


def aligned_runs(k: Kernel, shape: Shape, axis: int) -> str:
    """Small signed integers in runs, which tempt the compiler to use wide accesses."""
    counter = k.choose.pick("counter", k.counters)
    start = k.choose.pick("start", [-16, 0, -32, -4, 2])
    factor = k.choose.pick("factor", [16, -16, 4])
    form = k.choose.weighted("form", {"({})": 6, "({}).to(i8)": 1, "maximum({}, -4)": 1})
    steps = ["% 16", "// 4", "% 4", "// 8", ">> 2", "& 15", "& -4", "% -8", "% 12", "+ 0", "* -1"]
    step = k.choose.pick("step", steps, [4, 4] + [1] * 9)
    return form.format(f"({counter} % 2 * {factor} + {start} + {positions(shape, axis)}) {step}")


def spread(text: str, shape: Shape) -> str:
    return f"broadcast_to({text}, {shape_text(shape)})" if len(shape) > 1 else text


def converted_bound(v: Value, element: Element) -> float:
    wraps = element.kind == "u" and v.element.kind == "i"
    return element.magnitude if wraps else fit_bound(element, v.bound)


def convert(v: Value, element: Element) -> Value:
    if v.element == element:
        return v
    return Value(f"{v}.to({element})", v.shape, element, converted_bound(v, element))


def tame(k: Kernel, v: Value, limit: float) -> Value:
    """`v`, or if it may be no integer within `limit`, one that is made from it."""
    if v.bound <= limit:
        return v
    most = int(min(limit, 6))
    assert most >= 1
    if v.element.is_float and k.choose.chance("clamp", 0.3):
        wide = convert(v, F32) if v.element.bits == 8 else v
        small = k.let(f"clamp(round({wide}), -{most}, {most})", v.shape, wide.element, most)
    else:
        whole = convert(v, I32) if v.element.is_float else v
        small = k.let(f"{whole} % {most + 1}", v.shape, whole.element, most)
    return replace(convert(small, v.element), bound=most)
