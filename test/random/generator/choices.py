"""The decisions that make a kernel, kept as a tree so that a failure can be shrunk.

The generator decides nothing except through `Choices`. A new tree is filled at random. A tree that
is replayed gives the same answers, and the simplest one wherever it has none that fits, so every
edit of a tree still makes a valid kernel.
"""

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")


@dataclass
class Node:
    kind: str
    number: int = 0  # Makes names that survive the removal of other nodes.
    answers: dict[str, str] = field(default_factory=dict)
    children: dict[str, "Node"] = field(default_factory=dict)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children.values():
            yield from child.walk()


class Choices:
    def __init__(self, origin: int | Node) -> None:
        """Draws from a seed, or replays a tree. Either way `tree` records what was used."""
        self._random = random.Random(origin) if isinstance(origin, int) else None
        self._old = origin if isinstance(origin, Node) else Node("kernel")
        self._numbers = max(node.number for node in self._old.walk())
        self.tree = self._new = Node("kernel")

    @property
    def number(self) -> int:
        return self._new.number

    def pick(self, label: str, options: Sequence[T], weights: Sequence[float] | None = None) -> T:
        """One of `options`, which have distinct strings. The first is the simplest."""
        key = _unused(label, self._new.answers)
        if self._random:
            chosen = self._random.choices(options, weights)[0]
        else:
            answer = self._old.answers.get(key)
            chosen = next((o for o in options if str(o) == answer), options[0])
        self._new.answers[key] = "" if chosen is options[0] and not self._random else str(chosen)
        return chosen

    def weighted(self, label: str, options: Mapping[T, float]) -> T:
        possible = {option: weight for option, weight in options.items() if weight}
        return self.pick(label, list(possible), list(possible.values()))

    def chance(self, label: str, probability: float) -> bool:
        return self.weighted(label, {False: 1 - probability, True: probability})

    def between(self, label: str, least: int, most: int) -> int:
        return self.pick(label, range(least, most + 1))

    def order(self, label: str, count: int) -> list[int]:
        left = list(range(count))
        return [left.pop(self.between(label, 0, len(left) - 1)) for _ in range(count)]

    @contextmanager
    def section(self, kind: str, key: str | None = None) -> Iterator[None]:
        """A subtree. The shrinker may drop it, or replace it by a descendant of its kind."""
        key = key or _unused(kind, self._new.children)
        outer = self._old, self._new
        self._numbers += 1
        self._old = self._old.children.get(key) or Node(kind, self._numbers)
        self._new = outer[1].children[key] = Node(kind, self._old.number)
        try:
            yield
        finally:
            self._old, self._new = outer

    def repeat(self, kind: str, weights: Sequence[float]) -> Iterator[None]:
        """Runs a loop's body in sections; `weights` are those of 0, 1, 2... of them."""
        prefix = _unused(f"{kind}s", self._new.answers)
        self._new.answers[prefix] = ""
        if self._random:
            count = self._random.choices(range(len(weights)), weights)[0]
            keys = [f"{prefix}.{i}" for i in range(count)]
        else:
            keys = [key for key in self._old.children if key.startswith(f"{prefix}.")]
        for key in keys:
            with self.section(kind, key):
                yield


def _unused(label: str, taken: dict[str, T]) -> str:
    while label in taken:
        label += "'"
    return label
