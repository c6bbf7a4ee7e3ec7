"""Forms that move elements: broadcasts, transposes, reshapes and reductions."""

import math

from .elements import BOOL, I32, Element, computed, summed
from .forms import EXACT, loose_value, narrower_shape, tame, value, value_form
from .kernel import Kernel, Shape, Size, Value, count, is_static, shape_text


@value_form(lambda k, shape: 1.5 * bool(shape))
def broadcast(k: Kernel, shape: Shape, element: Element) -> Value:
    a = loose_value(k, narrower_shape(k, shape), element)
    return k.let(f"broadcast_to({a}, {shape_text(shape)})", shape, a.element, a.bound)


@value_form(lambda k, shape: 12 * (1 in shape))
def new_axis(k: Kernel, shape: Shape, element: Element) -> Value:
    axis = k.choose.pick("axis", [i for i, size in enumerate(shape) if size == 1])
    a = loose_value(k, shape[:axis] + shape[axis + 1 :], element)
    text = f"{a}[{':, ' * axis}None]" if a.shape else f"full((1,), {a})"
    return k.let(text, shape, a.element, a.bound)


@value_form(lambda k, shape: 4 * (len(shape) > 1))
def transpose(k: Kernel, shape: Shape, element: Element) -> Value:
    order = [1, 0] if len(shape) == 2 else k.choose.order("order", len(shape))
    a = loose_value(k, tuple(shape[order.index(i)] for i in range(len(shape))), element)
    text = f"{a}.T" if len(shape) == 2 else f"permute({a}, {shape_text(order)})"
    return k.let(text, shape, a.element, a.bound)


@value_form(lambda k, shape: 3 * (bool(shape) and is_static(shape)))
def reshape(k: Kernel, shape: Shape, element: Element) -> Value:
    left, source = count(shape), list[Size]()
    for _ in range(k.choose.between("rank", 0, 3)):
        factors = [f for f in range(1, min(left, 64) + 1) if left % f == 0]
        size = k.choose.pick("factor", factors, [1 if f & f - 1 else 20 for f in factors])
        source.insert(0, size)
        left //= size
    whole = (left, *source)
    a = loose_value(k, whole if k.fits(whole) else shape, element)
    sizes = (-1, *shape[1:]) if k.choose.chance("inferred", 0.2) else shape
    return k.let(f"reshape({a}, {shape_text(sizes)})", shape, a.element, a.bound)


def reducible(k: Kernel, shape: Shape) -> list[Size]:
    return [size for size in k.style.sizes if k.fits((*shape, size))]


@value_form(lambda k, shape: 8 * bool(reducible(k, shape)))
def reduction(k: Kernel, shape: Shape, element: Element) -> Value:
    size = k.choose.pick("size", reducible(k, shape))
    if 1 in shape and k.choose.chance("keep", 0.7):
        axis = shape.index(1)
        source, where = (*shape[:axis], size, *shape[axis + 1 :]), f", {axis}, keep_dims=True"
    elif not shape and reducible(k, (size,)) and k.choose.chance("all", 0.5):
        source, where = (size, k.choose.pick("size", reducible(k, (size,)))), ""
    else:
        axis = k.choose.between("axis", 0, len(shape))
        source = (*shape[:axis], size, *shape[axis:])
        where = f", {axis - len(source) * k.choose.chance('negative', 0.2)}"
    a = loose_value(k, source, element)
    terms = max(int(size), 1) if where else max(count(source), 1)

    function = k.choose.pick("function", ["sum", "max", "min"], [2, 1, 1])
    if function != "sum":
        result = a.element if a.element == BOOL else computed(a.element)
        return k.let(
            f"{function}({a}{where})", shape, result, a.bound if count(source) else math.inf
        )
    if not a.element.is_float and element.kind in "iu" and k.choose.chance("dtype", 0.2):
        return k.let(f"sum({a}{where}, dtype={element})", shape, element)
    if a.element.is_float:
        a = tame(k, a, EXACT // terms)
    return k.let(f"sum({a}{where})", shape, summed(a.element), a.bound * terms)


def _pairable(k: Kernel, shape: Shape) -> list[Size]:
    return reducible(k, shape) if len(shape) in (1, 2) else []


@value_form(lambda k, shape: 1.5 * bool(_pairable(k, shape)))
def outer_product(k: Kernel, shape: Shape, element: Element) -> Value:
    """Every pair of elements of two small tiles, as in distances, and then a reduction."""
    size = k.choose.pick("size", _pairable(k, shape))
    axis = k.choose.between("axis", 0, len(shape))
    whole = (*shape[:axis], size, *shape[axis:])
    a, b = (
        value(k, (*whole[:lacking], 1, *whole[lacking + 1 :]), I32)
        for lacking in k.choose.order("order", len(whole))[:2]
    )
    function = k.choose.pick("function", ["sum", "max", "min"])
    return k.let(f"{function}({a} - {b}, {axis})", shape, I32)


def _paired_steps(shape: Shape) -> list[int]:
    last = int(shape[-1]) if shape and is_static(shape) else 1
    return [step for step in (1, 2, 4, 8, 16, 32, 64) if last % (2 * step) == 0]


@value_form(lambda k, shape: 1.5 * bool(_paired_steps(shape)))
def butterfly(k: Kernel, shape: Shape, element: Element) -> Value:
    """A step of a fast transform: `split` and then `join`, on any bit of the last axis."""
    step = k.choose.pick("step", _paired_steps(shape))
    a = value(k, shape, I32)
    halves = count(shape) // (2 * step), step
    pairs = k.let(f"permute(reshape({a}, (-1, 2, {step})), (0, 2, 1))", (*halves, 2), I32)
    low, high = f"split({pairs})[0]", f"split({pairs})[1]"
    mixed = f"permute(join({low} + {high}, {low} - {high}), (0, 2, 1))"
    return k.let(f"reshape({mixed}, {shape_text(shape)})", shape, I32)
