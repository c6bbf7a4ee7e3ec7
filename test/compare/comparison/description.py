"""Whether two launch descriptions mean the same, however they are spelt.

Both are run on sampled calls. Few calls pass all of a fast variant's guards, so for each variant
the sampling first searches for one that does, and then tries its neighbours.
"""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from .expressions import evaluate, identifier

INTERFACE = ("view", "pointer", "scalar", "assert")
LATER_LINES = ("race", "anywhere")  # Version 1 has nothing to compare them with.
SIZES = (
    0,
    1,
    1,
    1,
    2,
    7,
    16,
    24,
    64,
    100,
    128,
    512,
    1024,
    1031,
    4096,
    8192,
    50257,
    1 << 20,
    1 << 31,
)
SEARCH_STEPS, NEIGHBOURS = 60, 12
Line = tuple[str, str]  # The first word, and the rest.
Call = dict[str, int]


@dataclass
class Kernel:
    interface: list[Line] = field(default_factory=list)
    variants: list[list[Line]] = field(default_factory=list)  # A graph counts as one.


def parse(description: str, skipped: tuple[str, ...]) -> dict[str, Kernel]:
    kernels: dict[str, Kernel] = {}
    kernel = Kernel()
    for text in description.splitlines():
        word, _, rest = text.strip().partition(" ")
        if word == "kernel":
            kernel = kernels[rest] = Kernel()
        elif word in ("variant", "graph"):
            kernel.variants.append([(word, rest)])
        elif word in INTERFACE:
            kernel.interface.append((word, rest))
        elif kernel.variants and word not in ("", "private", *skipped):
            kernel.variants[-1].append((word, rest))
    return kernels


def _sizes(view: str) -> list[str]:
    inside = view[view.index("[") + 1 : view.rindex("]")]
    return [size.strip() for size in re.split(r",(?![^(]*\))", inside)]


def _choices(kernel: Kernel) -> dict[str, tuple[int, ...]]:
    """What a call is made of, and the values of each part, the most usual first."""
    choices: dict[str, tuple[int, ...]] = {"$sms": (132, 108, 4)}
    for i, (word, rest) in enumerate(kernel.interface):
        name = rest.split()[0]
        if word == "scalar":
            choices[name] = (1, 0) if rest.split()[1] == "bool" else (1024, *SIZES[:-1], -3)
        elif word in ("view", "pointer"):
            own = i + 1 << 44
            choices[f"{name}.address"] = (own, own, own + 4, own + 16, 1 << 44)
        if word == "view":
            choices[f"{name}.pad"] = (0, 0, 1, 8, 64)
            choices |= {size: (1024, *SIZES) for size in _sizes(rest) if size.isidentifier()}
    return choices


def _names(kernel: Kernel, call: Call) -> dict[str, Any]:
    names: dict[str, Any] = {identifier(name): value for name, value in call.items()}
    names[identifier("$overlaps")] = 0
    memories = (rest.split() for word, rest in kernel.interface if word in ("view", "pointer"))
    accesses = {name: access for name, _, access, *_ in memories}
    for word, rest in kernel.interface:
        name = rest.split()[0]
        if word in ("view", "pointer"):
            address = call[f"{name}.address"]
            is_apart = not any(
                other != name and call[f"{other}.address"] == address and "write" in accesses[other]
                for other in accesses
            )
            names[name] = memory = SimpleNamespace(
                address=address, disjoint=is_apart, distinct=is_apart, extent=(1 << 63) - 1
            )
        if word == "view":
            stride = 1
            for axis, text in reversed(list(enumerate(_sizes(rest)))):
                size = evaluate(text, names) or 0
                vars(memory).update({f"size{axis}": size, f"stride{axis}": stride})
                stride = min(stride * size + call[f"{name}.pad"], 1 << 40)
    return names


def _values(text: str, names: dict[str, Any]) -> list[Any]:
    """The expressions between the keywords of an `arg` line or of a call's argument."""
    text = re.sub(r"([\w$])\[", r"\1, [", text)
    parts = re.split(r"(?<![.\w$])(?:address|sizes|strides|box|swizzle|at) (?=[-\w$(\[])", text)
    return [evaluate(part, names) for part in parts if part.strip()]


def _run(lines: list[Line], names: dict[str, Any]) -> tuple[int, list[Any]]:
    """How many guards fail, and the value of every other line that has an effect."""
    names, failures = dict(names), 0
    effects: list[Any] = []
    branches: list[bool] = []
    for word, rest in lines:
        name, _, tail = rest.partition(" ")
        if word == "if":
            branches.append(bool(evaluate(rest, names)))
        elif word == "for":  # Its first iteration stands for the rest.
            start, stop, step = evaluate(f"[{rest.partition('(')[2][:-1]}]", names) or (0, 0, 1)
            names[identifier(name)] = start
            effects.append((word, start, stop, step))
            branches.append((stop - start) * step > 0)
        elif word == "else":
            branches[-1] = not branches[-1]
        elif word == "end":
            del branches[-1:]
        elif not all(branches):
            continue
        elif word in ("guard", "require"):
            failures += not evaluate(rest.partition(":")[0], names)
        elif word == "let":
            names[identifier(name)] = value = evaluate(tail.removeprefix("="), names)
            failures += value is None
        elif word == "grid":
            grid = [*(evaluate(f"[{rest}]", names) or [None]), 1, 1][:3]
            names |= {identifier(f"$grid{axis}"): size for axis, size in enumerate(grid)}
            effects.append((word, grid, failures > 0))
        elif word == "scratch":
            names[identifier(name)] = len(effects) << 48
            size = evaluate(tail.removeprefix("bytes").removesuffix("zeroed"), names)
            effects.append((word, size, tail.endswith("zeroed")))
        elif word == "temporary":
            zeroed, name, rest = rest.partition("$")
            number, element, count = rest.split(" ", 2)
            names[identifier(name + number)] = (zeroed, element, evaluate(count, names))
        elif word == "call":
            callee, _, arguments = rest.partition("(")
            effects.append((callee, _values(arguments.removesuffix(")"), names)))
        elif word == "race":
            pair, _, condition = rest.partition(" if ")
            ids = (
                {
                    identifier(f"${s}{a}"): i >> 3 * (s == "r") + a & 1
                    for s in "wr"
                    for a in range(3)
                }
                for i in range(64)
            )
            effects.append((pair, [evaluate(condition, names | each) for each in ids]))
        elif word in ("cost", "blocks", "threads", "shared", "cluster"):
            effects.append((word, evaluate(rest, names)))
        elif word == "arg" and name != "scalar":
            effects.append((word, name, _values(tail, names)))
        else:
            effects.append((word, rest))
    return failures, effects


def _calls(kernel: Kernel, lines: list[Line]) -> Iterator[Call]:
    rng, choices = random.Random(0), _choices(kernel)

    def neighbour(call: Call) -> Call:
        changed = rng.sample(sorted(choices), min(rng.randint(1, 2), len(choices)))
        return call | {name: rng.choice(choices[name]) for name in changed}

    def failures(call: Call) -> int:
        return _run(lines, _names(kernel, call))[0]

    call = {name: values[0] for name, values in choices.items()}
    fewest = failures(call)
    for _ in range(SEARCH_STEPS * len(choices) // 4):
        if fewest and (count := failures(other := neighbour(call))) < fewest:
            call, fewest = other, count
    yield call
    yield from (neighbour(call) for _ in range(NEIGHBOURS + len(choices)))


def _variant_difference(old: Kernel, new: Kernel, ours: list[Line], theirs: list[Line]) -> str:
    for call in _calls(old, ours):
        outcomes = []
        for kernel, lines in ((old, ours), (new, theirs)):
            names = _names(kernel, call)
            asserts = [evaluate(rest, names) for word, rest in kernel.interface if word == "assert"]
            failures, effects = _run(lines, names)
            outcomes.append(["refused"] if failures or not all(asserts) else effects)
        for before, after in zip(*([*o, "nothing"] for o in outcomes), strict=False):
            if before != after:
                return f"{ours[0][1] or 'graph'}: {before} became {after}, for {call}"
    return ""


def difference(old_text: str, new_text: str) -> str:
    """The first that is found, or nothing."""
    skipped = () if old_text.split()[:2] == new_text.split()[:2] else LATER_LINES
    olds, news = parse(old_text, skipped), parse(new_text, skipped)
    if list(olds) != list(news):
        return f"the kernels {list(olds)} became {list(news)}"
    for name, old in olds.items():
        new = news[name]
        before, after = ([lines[0][1] for lines in kernel.variants] for kernel in (old, new))
        if before != after:
            return f"{name}: the variants {before} became {after}"
        if _choices(old) != _choices(new):
            return f"{name}: the parameters differ"
        for ours, theirs in zip(old.variants, new.variants, strict=True):
            is_same_text = ours == theirs and old.interface == new.interface
            if found := not is_same_text and _variant_difference(old, new, ours, theirs):
                return f"{name}: {found}"
    return ""
