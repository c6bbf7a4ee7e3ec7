"""Forms that work on each element: constants, operators, conversions and functions."""

import math

from .elements import BOOL, ELEMENTS, F32, FLOATS, I64, INTEGERS, Element, computed, promote
from .forms import (
    EXACT,
    any_element,
    condition,
    convert,
    converted_bound,
    loose_value,
    narrower_shape,
    positions,
    spread,
    tame,
    value,
    value_form,
)
from .kernel import Kernel, Shape, Value, shape_text


def _known(k: Kernel, shape: Shape) -> list[Value]:
    return [v for v in k.values if v.shape == shape]


@value_form(lambda k, shape: 8 * bool(_known(k, shape)), leaf=True)
def reuse(k: Kernel, shape: Shape, element: Element) -> Value:
    return k.choose.pick("name", _known(k, shape))


@value_form(1, leaf=True)
def constant(k: Kernel, shape: Shape, element: Element) -> Value:
    number = k.choose.between("number", 0, 1 if element == BOOL else 4)
    text = f"{element}({number})"
    if k.choose.chance("parameter", 0.5):
        text = k.scalar(element, number)
    return k.let(f"full({shape_text(shape)}, {text})" if shape else text, shape, element, number)


@value_form(1.5, leaf=True)
def extreme_constant(k: Kernel, shape: Shape, element: Element) -> Value:
    """Folding must give what the instructions would."""
    numbers = ["-1", "0", f"{element.bits}", f"{element.bits - 1}", f"{1 << element.bits - 1}"]
    if element.is_float:
        numbers = ["-inf", "inf", "nan", "-1", "0.1", "65520", "1e-40", "3e9"]
    text = f"{element}({k.choose.pick('number', list(dict.fromkeys(numbers)))})"
    return k.let(f"full({shape_text(shape)}, {text})" if shape else text, shape, element)


@value_form(2, leaf=True)
def index_arithmetic(k: Kernel, shape: Shape, element: Element) -> Value:
    """Signed, and made of what the compiler's analyses of ranges and runs can follow."""
    counter = k.choose.pick("counter", k.counters)
    factor = k.choose.pick("factor", [1, 4, 16, -1, -8, 3, 2**30, 1 - 2**31, 2**31])
    text, bound = f"{counter} * {factor}", counter.limit * abs(factor)
    for axis, size in enumerate(shape):
        factor = k.choose.weighted("factor", {1: 6, -1: 1, 2: 1, 8: 1, 0: 1})
        text += f" + {positions(shape, axis)}" + f" * {factor}" * (factor != 1)
        bound += int(size) * abs(factor)
    for _ in k.choose.repeat("step", [2, 3, 3, 1]):
        operator = k.choose.pick("operator", ["-", "+", "//", "%", "*", ">>", "<<", "&", "^", "|"])
        amounts = [1, 2, 3, 4, 8] + (
            [28] if operator in ("<<", ">>") else [5, 16, 64, -4, -3, 2**29]
        )
        amount = k.choose.pick("amount", amounts)
        narrow = k.choose.weighted("type", {"": 10, "i32": 2, "i8": 1, "u8": 1, "u32": 1})
        text = f"({text}) {operator} {amount}"
        growth = 1 << amount if operator == "<<" else abs(amount) if operator == "*" else 2
        bound = bound * growth + 2 * abs(amount)
        if narrow:
            text, bound = f"({text}).to({narrow}).to(i64)", 2**32 if narrow == "u32" else bound
    return k.let(text, shape, I64, bound)


def _operands(k: Kernel, shape: Shape, element: Element, kinds: str) -> tuple[Value, Value]:
    """Two values that broadcast to `shape`, with types of the given kinds."""
    allowed = [e for e in ELEMENTS if e.kind in kinds]
    first = element if element in allowed else k.choose.pick("element", allowed)
    second = k.choose.pick("element", allowed) if k.choose.chance("mixed", 0.25) else first
    a, b = value(k, shape, first), value(k, narrower_shape(k, shape), second)
    return (b, a) if k.choose.chance("swapped", 0.3) else (a, b)


def add(k: Kernel, a: Value, operator: str, b: Value) -> tuple[str, Element, float]:
    """The text, type and bound of a sum or a difference."""
    result = computed(promote(a.element, b.element))
    if result.is_float and k.style.has_matmuls:
        a, b = tame(k, a, EXACT), tame(k, b, EXACT)  # The sum may become part of a dot's.
    bound = converted_bound(a, result) + converted_bound(b, result)
    return f"{a} {operator} {b}", result, math.inf if result.kind + operator == "u-" else bound


@value_form(6)
def ring_operator(k: Kernel, shape: Shape, element: Element) -> Value:
    a, b = _operands(k, shape, element, "fiub")
    operator = k.choose.pick("operator", "+-*")
    if operator != "*":
        text, result, bound = add(k, a, operator, b)
        return k.let(text, shape, result, bound)
    result = computed(promote(a.element, b.element))
    bound = max(converted_bound(a, result), 1) * max(converted_bound(b, result), 1)
    return k.let(f"{a} * {b}", shape, result, bound)


@value_form(2)
def with_literal(k: Kernel, shape: Shape, element: Element) -> Value:
    a = loose_value(k, shape, element)
    result = computed(a.element)
    if result.is_float and k.choose.chance("fraction", 0.3):
        return k.let(f"{a} * {k.choose.pick('number', [0.5, 0.1, -1e-3])}", shape, result)
    number = k.choose.pick("number", [2, 1, 3, 0])
    operator = k.choose.pick("operator", ["*", "+", "**"])
    if k.style.has_matmuls:
        a = tame(k, a, EXACT)
    bound = (a.bound + 1) ** max(number, 1) if operator == "**" else (a.bound + 1) * (number + 1)
    return k.let(f"{a} {operator} {number}", shape, result, bound)


@value_form(2)
def integer_operator(k: Kernel, shape: Shape, element: Element) -> Value:
    a, b = _operands(k, shape, element, "iu")
    operator = k.choose.pick("operator", ["&", "|", "^", "//", "%", "<<", ">>"])
    return k.let(f"{a} {operator} {b}", shape, promote(a.element, b.element))


@value_form(1)
def quotient(k: Kernel, shape: Shape, element: Element) -> Value:
    a, b = _operands(k, shape, element, "f")
    result = computed(promote(a.element, b.element))
    operator = k.choose.weighted("operator", {"/": 4, "//": 1, "%": 1})
    if result == F32 and operator == "/":  # A tiny quotient need not be correctly rounded.
        a, b = tame(k, a, 2**40), tame(k, b, 2**40)
    return k.let(f"{a} {operator} where({b} == 0, {b.element}(0), {b})", shape, result)


@value_form(1.5)
def extremum(k: Kernel, shape: Shape, element: Element) -> Value:
    a, b = _operands(k, shape, element, "fiub")
    result = promote(a.element, b.element)
    result = result if result == BOOL else computed(result)
    bound = max(converted_bound(a, result), converted_bound(b, result))
    function = k.choose.pick("function", ["maximum", "minimum"])
    return k.let(f"{function}({a}, {b})", shape, result, bound)


@value_form(1)
def comparison(k: Kernel, shape: Shape, element: Element) -> Value:
    a, b = _operands(k, shape, any_element(k), "fiub")
    operator = k.choose.pick("operator", ["<", "<=", "==", "!=", ">", ">=", "<= 1 <"])
    return k.let(f"{a} {operator} {b}", shape, BOOL)


@value_form(0.5)
def logic(k: Kernel, shape: Shape, element: Element) -> Value:
    a, b = condition(k, shape), condition(k, narrower_shape(k, shape))
    operator = k.choose.pick("operator", ["&", "|", "^", "and", "or", "and not", "& ~"])
    return k.let(f"{a} {operator} {b}", shape, BOOL)


@value_form(2)
def selection(k: Kernel, shape: Shape, element: Element) -> Value:
    test = condition(k, narrower_shape(k, shape))
    a, b = _operands(k, shape, element, "fiub")
    result = promote(a.element, b.element)
    bound = max(converted_bound(a, result), converted_bound(b, result))
    return k.let(f"where({test}, {a}, {b})", shape, result, bound)


@value_form(2)
def conversion(k: Kernel, shape: Shape, element: Element) -> Value:
    result = convert(value(k, shape, any_element(k)), element)
    return k.let(result.text, shape, element, result.bound)


@value_form(0.5)
def bitcast(k: Kernel, shape: Shape, element: Element) -> Value:
    element = F32 if element == BOOL else element
    sources = [e for e in (*INTEGERS, *FLOATS) if e.bits == element.bits]
    a = value(k, shape, k.choose.pick("element", sources))
    # Neither a NaN's bits nor a zero's sign are defined.
    text = f"where(isnan({a}) or {a} == 0, {a.element}(0), {a})" if a.element.is_float else a.text
    return k.let(f"{text}.to({element}, bitcast=True)", shape, element)


@value_form(2)
def unary(k: Kernel, shape: Shape, element: Element) -> Value:
    a = value(k, shape, computed(element))
    functions = ["abs", "-"]
    functions += "floor ceil trunc round sqrt isnan isinf".split() if element.is_float else ["~"]
    function = k.choose.pick("function", functions)
    is_wild = function == "sqrt" or a.element.kind == "u"
    result = BOOL if function.startswith("is") else a.element
    return k.let(f"{function}({a})", shape, result, math.inf if is_wild else a.bound + 1)


@value_form(0.5)
def fused_multiply_add(k: Kernel, shape: Shape, element: Element) -> Value:
    element = computed(element) if element.is_float else F32
    a, b = value(k, shape, element), value(k, narrower_shape(k, shape), element)
    c = value(k, narrower_shape(k, shape), element)
    return k.let(f"fma({a}, {b}, {c})", shape, element, (a.bound + 1) * (b.bound + 1) + c.bound)


@value_form(lambda k, shape: 0.5 * bool(shape), leaf=True)
def diagonal(k: Kernel, shape: Shape, element: Element) -> Value:
    test = k.choose.pick("test", ["<=", "==", ">"])
    text = f"{positions(shape, 0)} {test} {positions(shape, len(shape) - 1)} + p0"
    return k.let(spread(text, shape), shape, BOOL)


@value_form(0.7)
def integer_function(k: Kernel, shape: Shape, element: Element) -> Value:
    a, b = value(k, shape, I64), value(k, (), I64)
    calls = ["cdiv({a}, {b})", "next_power_of_2({a} % 5000)", "clamp({a}, -2, {b})"]
    calls += ["{a} + min({b}, p0, 2)", "zeros_like({a}) + max({b}, 1)"][: 1 + bool(shape)]
    return k.let(k.choose.pick("call", calls).format(a=a, b=b), shape, I64)


@value_form(lambda k, shape: 0.7 * (len(shape) == 1), leaf=True)
def counted_range(k: Kernel, shape: Shape, element: Element) -> Value:
    start = k.choose.pick("start", ["1", "-5", "p0 * 16", f"-{k.counters[-1]}"])
    return k.let(f"arange({start}, {start} + {shape[0]})", shape, I64, 1000 + int(shape[0]))
