"""Memory that programs share: through locks and counters, which is legal, and in races."""

from .case import RACE_MARK
from .elements import F16, F32, I8, I32, I64, Element
from .forms import any_shape, statement_form, value
from .kernel import Kernel, Shape, is_static
from .loads import window


def _output(k: Kernel, element: Element, sizes: Shape, contents: str = "small") -> str:
    buffer = k.view("y", element, sizes, contents)
    buffer.is_written = True
    return buffer.name


def _small_shape(k: Kernel) -> Shape:
    shape = any_shape(k)
    return shape if shape and is_static(shape) and len(shape) < 4 else (8,)


def _everything(shape: Shape) -> str:
    return ", ".join(window("0", size) for size in shape)


@statement_form(lambda k, _: 0.5 * (k.trips <= 8), leaf=True)
def locked_update(k: Kernel) -> None:
    """Integers wrap, so the order in which programs take the lock changes nothing."""
    shape = _small_shape(k)
    amount = value(k, shape, k.choose.pick("element", [I32, I8, I64]))
    totals = _output(k, amount.element, shape)
    lock = _output(k, k.choose.pick("lock", [I32, I64, I8]), (1,), "zeros")
    acquire, release = k.choose.pick("orders", [("", ""), (", sem='acquire'", ", sem='release'")])
    with k.block(f"while atomic_cas({lock}[0], 0, 1{acquire}) == 1"):
        pass
    k.emit(f"{totals}[{_everything(shape)}] += {amount}")
    k.emit(f"atomic_xchg({lock}[0], 0{release})")


@statement_form(lambda k, _: 0.5 * (not k.in_loop), leaf=True)
def last_program_sums(k: Kernel) -> None:
    """Whichever program counts itself last reads what all have written, and resets the count."""
    shape, programs = _small_shape(k), k.program.limit
    part = value(k, shape, k.choose.pick("element", [I32, I8, I64]))
    parts, total = _output(k, part.element, (programs, *shape)), _output(k, I64, shape)
    counter, i = _output(k, I32, (1,), "zeros"), k.name("j")
    k.emit(f"{parts}[{k.program}, {_everything(shape)}] = {part}")
    with k.block(f"if atomic_add({counter}[0], 1) == {programs - 1}"):
        with k.block(f"for {i} in range({programs})", programs):
            k.emit(f"{total}[{_everything(shape)}] += {parts}[{i}, {_everything(shape)}]")
        k.emit(f"{counter}[0] = 0")


def _race(k: Kernel, text: str) -> None:
    k.emit(f"{text}  {RACE_MARK}")


def add_race(k: Kernel) -> None:
    """Makes two programs touch an element with nothing to order them, and marks the lines.

    The current line must be one that every program reaches.
    """
    p, programs = k.program, k.program.limit
    n = k.choose.pick("length", [1, 3, 16, 100])
    element = k.choose.pick("element", [F32, I32, I8, F16])
    own, after = window(f"{p} * {n}", n), window(f"({p} + 1) * {n}", n)
    shared = k.view("y", element, (programs * n,))
    shared.is_written = True
    y, seen = shared.name, _output(k, element, (programs * n,))
    kinds = ["sum", "neighbour", "overhang", "distant", "atomic", "alias", "pointers", "flag"]
    kind = k.choose.pick("race", kinds)
    if kind == "sum":
        _race(k, f"{y}[0:{n}] += 1")
    elif kind == "overhang":
        _race(k, f"{y}[{window(f'{p} * {n}', n + 1)}] = {p}")
    elif kind == "distant":
        first, second = k.choose.order("programs", programs)[:2]
        with k.block(f"if {p} == {first}"):
            _race(k, f"{y}[{n - 1}] = 1")
        with k.block(f"if {p} == {second}"):
            _race(k, f"{seen}[0:{n}] = {y}[0:{n}]")
    elif kind == "atomic":
        _race(k, f"atomic_add({y}[0:{n}], 1)")
        _race(k, f"{seen}[{own}] = {y}[0:{n}]")
    elif kind == "flag":  # The first program to come has written, but nothing acquires that.
        flags = _output(k, I32, (2,), "zeros")
        with k.block(f"if atomic_add({flags}[0], 1, sem='relaxed') == 0"):
            _race(k, f"{y}[0:{n}] = 1")
            k.emit(f"atomic_xchg({flags}[1], 1)")
        with k.block(f"while load({flags}[1], volatile=True) == 0"):
            pass
        _race(k, f"{seen}[{own}] = {y}[0:{n}]")
    elif kind == "pointers":
        written, read = (k.pointer(prefix, element, programs * n) for prefix in "rq")
        written.is_written = True
        read.place_in(written, n)
        offsets = f"{p} * {n} + arange({n})"
        _race(k, f"store({written.name} + {offsets}, 1)")
        _race(k, f"{seen}[{own}] = load({read.name} + {offsets})")
    else:
        x = k.alias(shared) if kind == "alias" else y
        lines = [f"{y}[{own}] = 1", f"{seen}[{own}] = {x}[{after}]"]
        for line in k.choose.order("order", 2):
            _race(k, lines[line])
