"""Shrinks a failing kernel by editing the tree of choices that made it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from generator import generate
from generator.case import Case
from generator.choices import Choices, Node

T = TypeVar("T")


@contextmanager
def _edited(entries: dict[str, T], key: str, replacement: T | None) -> Iterator[None]:
    old = dict(entries)
    if replacement is None:
        del entries[key]
    else:
        entries[key] = replacement
    yield
    entries.clear()
    entries.update(old)


def _prunings(tree: Node) -> Iterator[None]:
    """Edits the tree in place, each time in another way: largest subtrees first."""
    places = [(node, key) for node in tree.walk() for key in node.children]
    for node, key in sorted(places, key=lambda p: -len(list(p[0].children[p[1]].walk()))):
        child = node.children[key]
        heirs = [heir for heir in child.walk() if heir.kind == child.kind][1:5]
        for replacement in (None, *heirs):
            with _edited(node.children, key, replacement):
                yield


def _simplifications(tree: Node) -> Iterator[None]:
    for node in tree.walk():
        for key in [key for key, answer in node.answers.items() if answer]:
            with _edited(node.answers, key, None):
                yield


def _size(case: Case, tree: Node) -> tuple[int, int]:
    unusual = sum(bool(answer) for node in tree.walk() for answer in node.answers.values())
    return case.source.count("\n"), unusual


def _replay(origin: int | Node) -> tuple[Case, Node]:
    choose = Choices(origin)
    return generate(choose), choose.tree


def shrink(seed: int, fails: Callable[[Case], bool], seconds: float) -> Case:
    deadline, tried = time.monotonic() + seconds, set[str]()
    best, tree = _replay(_replay(seed)[1])
    best_size, has_shrunk = _size(best, tree), True
    while has_shrunk:
        has_shrunk = False
        for edits in (_prunings, _simplifications):
            done = 0  # After a success, the edits that failed before it wait for the next round.
            while time.monotonic() < deadline:
                for position, _ in enumerate(edits(tree)):
                    if position < done or time.monotonic() > deadline:
                        continue
                    case, smaller = _replay(tree)
                    if _size(case, smaller) >= best_size or repr(case) in tried:
                        continue
                    tried.add(repr(case))
                    if fails(case):
                        best, tree, best_size = case, smaller, _size(case, smaller)
                        done, has_shrunk = position, True
                        break
                else:
                    break
    return best
