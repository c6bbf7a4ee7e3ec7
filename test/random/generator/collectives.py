"""Forms for scans, sorts and the author's own reductions, and for atomics."""

import math

from .elements import F32, I16, I32, I64, U32, Element, summed
from .forms import (
    EXACT,
    any_element,
    any_shape,
    condition,
    loose_value,
    narrower_shape,
    statement_form,
    tame,
    value,
    value_form,
)
from .kernel import Kernel, Shape, Size, Value, count, is_static
from .loads import region_place
from .shapes import reducible
from .stores import new_region

AFFINE = "def {name}(a, b, c, d):\n    return a * c, b * c + d\n"
BEST = """def {name}(a, i, b, j):
    if a > b or (a == b and i < j):
        return a, i
    return b, j
"""


def _helper(k: Kernel, text: str) -> str:
    name = k.name("combine")
    k.helpers.append(text.format(name=name))
    return name


def _fixed_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if isinstance(size, int)]


@value_form(lambda k, shape: 2.5 * bool(shape))
def scan(k: Kernel, shape: Shape, element: Element) -> Value:
    axis = k.choose.between("axis", 0, len(shape) - 1)
    reverse = ", reverse=True" * k.choose.chance("reverse", 0.4)
    if k.choose.chance("affine", 0.4):  # It does not commute.
        a = value(k, shape, k.choose.pick("element", [I32, I16, I64]))
        b = value(k, narrower_shape(k, shape), a.element)
        call = f"associative_scan(({a} | 1, {b}), {axis}, {_helper(k, AFFINE)}{reverse})"
        return k.let(f"{call}[{k.choose.between('result', 0, 1)}]", shape, a.element)
    a, terms = loose_value(k, shape, element), max(int(shape[axis]), 1)
    if a.element.is_float:
        a = tame(k, a, EXACT // terms)
    return k.let(f"cumsum({a}, {axis}{reverse})", shape, summed(a.element), a.bound * terms)


@value_form(lambda k, shape: 2 * bool(reducible(k, shape)))
def fold(k: Kernel, shape: Shape, element: Element) -> Value:
    size = k.choose.pick("size", reducible(k, shape))
    axis = k.choose.between("axis", 0, len(shape))
    source = (*shape[:axis], size, *shape[axis:])
    function = k.choose.pick("function", ["reduce", "argmax", "argmin", "xor_sum"], [3, 1, 1, 1])
    if function.startswith("arg"):
        return k.let(f"{function}({loose_value(k, source, element)}, {axis})", shape, I64)
    a = value(k, source, k.choose.pick("element", [I32, I16, I64]))
    if function == "xor_sum":
        return k.let(f"xor_sum({a}, {axis})", shape, a.element)
    b = value(k, narrower_shape(k, source), I32)
    result = k.choose.between("result", 0, 1)
    call = f"reduce(({a}, {b}), {axis}, {_helper(k, BEST)})[{result}]"
    return k.let(call, shape, (a, b)[result].element)


@value_form(lambda k, shape: 1.5 * (bool(_fixed_axes(shape)) and count(shape) <= 4096))
def sort(k: Kernel, shape: Shape, element: Element) -> Value:
    axis = k.choose.pick("axis", _fixed_axes(shape))
    longer = (*shape[:axis], 4 * int(shape[axis]), *shape[axis + 1 :])
    if k.fits(longer) and k.choose.chance("best", 0.3):
        a = loose_value(k, longer, element)
        return k.let(f"topk({a}, {shape[axis]}, {axis})", shape, a.element, a.bound)
    a = loose_value(k, shape, element)
    call = k.choose.pick("call", ["flip({}, {})", "sort({}, {})", "sort({}, {}, True)"])
    return k.let(call.format(a, axis), shape, a.element, a.bound)


def _long_enough(k: Kernel, shape: Shape) -> list[Size]:
    if len(shape) != 1 or not is_static(shape) or count(shape) > 64:
        return []
    return [size for size in k.style.sizes if int(size) >= count(shape) and k.fits((size,))]


@value_form(lambda k, shape: 1.5 * bool(_long_enough(k, shape)))
def best_places(k: Kernel, shape: Shape, element: Element) -> Value:
    """The axis may have a run-time length."""
    size = k.choose.pick("size", _long_enough(k, shape))
    a = value(k, (size,), k.choose.pick("element", [I32, I16]))
    return k.let(f"topk({a}, {shape[0]}, return_indices=True)[1]", shape, I64)


@value_form(lambda k, shape: 1 * (len(shape) == 1 and is_static(shape)))
def histogram(k: Kernel, shape: Shape, element: Element) -> Value:
    size = k.choose.pick("size", [64, 5, 200])
    a = value(k, (size,), k.choose.pick("element", [I32, I64]))
    return k.let(f"histogram({a}, {shape[0]})", shape, I32, size)


@value_form(0.5)
def random_words(k: Kernel, shape: Shape, element: Element) -> Value:
    offsets = value(k, shape, k.choose.pick("element", [I32, I64]))
    return k.let(f"randint(p0, {offsets}, n_rounds=3)", shape, U32)


def _update_call(k: Kernel, place: str, shape: Shape, element: Element) -> str:
    """Adding floats would flush subnormals, and extremes would tell NaNs and zeros apart."""
    updates = "xchg" if element.is_float else "add max min and or xor xchg cas"
    update = k.choose.pick("update", updates.split())
    text = f"atomic_{update}({place}, {'1, ' * (update == 'cas')}{value(k, shape, element)}"
    if k.choose.chance("mask", 0.2):
        text += f", mask={condition(k, narrower_shape(k, shape))}"
    if order := k.choose.weighted("order", {"": 4, "relaxed": 2, "acquire": 1, "release": 1}):
        text += f", sem='{order}'"
    return text + ")"


@statement_form(lambda k, _: 0.5 if k.style.is_matrix else 2, leaf=True)
def atomic_update(k: Kernel) -> None:
    """Among the program's other accesses to its own region, where the old value is certain."""
    regions = [r for r in k.regions if r.buffer.element.bits >= 16]
    if not regions or k.choose.chance("fresh", 0.3):
        regions = [new_region(k, any_shape(k), any_element(k))]
        k.regions += regions
    region = k.choose.pick("region", regions)
    shape, element = region.shape, region.buffer.element
    place = region_place(k, region, shape)
    if element.bits < 16 or k.choose.chance("volatile", 0.1):
        k.let(f"load({place}, volatile=True)", shape, element)
    else:
        k.let(_update_call(k, place, shape, element), shape, element)


@statement_form(lambda k, _: 1.5, leaf=True)
def atomic_sum(k: Kernel) -> None:
    """All programs add to one view. No order changes a sum of small integers."""
    shape, element = any_shape(k), k.choose.pick("element", [I32, F32, I64])
    amount = value(k, shape, element)
    if element.is_float:
        amount = tame(k, amount, max(EXACT // (k.trips * math.prod(k.grid)), 1))
    totals = k.view("y", element, shape or (1,))
    totals.is_written = True
    place = ", ".join(f":{size}" for size in shape) or "0"
    k.emit(f"atomic_add({totals.name}[{place}], {amount})")
