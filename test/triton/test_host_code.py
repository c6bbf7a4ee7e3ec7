"""Host code against Python itself: a constant is what Python computes, or it is refused by name.

The files in forms/ hold the cases. Each starts with `== TITLE`, and ends with an expression. A line
`-- PATH` starts another module, and `-- k.py` the kernel's own.
"""

import ast
import contextlib
import importlib
import multiprocessing
import os
import random
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from command import STORE, write
from harness import TILEC

pytest.importorskip("triton")

UNSEEN = "from operator import call\nfrom os import getpid\ndef yes(): return getpid() > 0\n"


def forms(name):
    text = (Path(__file__).parent / "forms" / name).read_text()
    cases = [case.split("\n", 1) for case in re.split(r"^== ", text, flags=re.M)[1:]]
    return [pytest.param(source, id=title) for title, source in cases]


def write_form(folder, form):
    """Returns the kernel's source without its last line, and that line."""
    parts = ["k.py", *re.split(r"^-- (.*)\n", form, flags=re.M)]
    files = dict(zip(parts[::2], parts[1::2], strict=True))
    for name, source in files.items():
        write(folder / name, source)
    source, _, expression = files["k.py"].rstrip().rpartition("\n")
    return UNSEEN + source, expression


def import_and_send(folder, pipe):
    os.chdir(folder)
    sys.path.insert(0, str(folder))
    value = importlib.import_module("k").VALUE
    pipe.send(float(getattr(value, "value", value)))


def in_python(folder):
    """In a process of its own, since a form may change anything."""
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(
        target=import_and_send, args=(folder, theirs)
    )
    child.start()
    child.join()
    assert child.exitcode == 0
    return ours.recv()


def in_tilec(folder):
    """The value that the kernel stores, or the message of a refusal."""
    np.save(folder / "out.npy", np.float64([np.nan]))
    flags = ["--kernel=kernel", "--signature=*fp64", "--grid=1", "--device=interpreter"]
    command = [TILEC, "run", "k.py", *flags, "out=out.npy", "--save=out=out.npy"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert result.returncode in (0, 1), result.stderr
    return result.stderr if result.returncode else np.load(folder / "out.npy")[0]


def outcomes(form, folder, monkeypatch):
    """Python's value, and tilec's when the host computes it and when the kernel reads it."""
    monkeypatch.setenv("FORM_SIZE", "37")
    monkeypatch.delenv("FORM_UNSET", raising=False)
    source, expression = write_form(folder, form)
    write(folder / "k.py", f"{source}\nVALUE = {expression}{STORE}")
    expected, found = in_python(folder), [in_tilec(folder)]
    if not any(
        isinstance(node, ast.Call | ast.operator) for node in ast.walk(ast.parse(expression))
    ):
        write(folder / "k.py", source + STORE.replace("VALUE", expression))
        found.append(in_tilec(folder))
    return expected, found


@pytest.mark.parametrize("form", forms("followed.txt"))
def test_what_is_followed_is_exact(form, tmp_path, monkeypatch):
    expected, found = outcomes(form, tmp_path, monkeypatch)
    assert found == [expected] * len(found)


@pytest.mark.parametrize("form", forms("unfollowed.txt"))
def test_what_is_not_followed_is_refused(form, tmp_path, monkeypatch):
    expected, found = outcomes(form, tmp_path, monkeypatch)
    assert found[0] == expected or "set it with -D VALUE=" in str(found[0])
    assert all(value == expected or "error: " in str(value) for value in found)


START = """
import collections
A, B, D, N = [1], [2], {"k": [3], "n": 4}, 5
kept = collections.deque()
class C: x, n = [6], 7
def f(p=A): return p
def g(p=B): return p
"""
LISTS = [
    "A",
    "B",
    "D['k']",
    "C.x",
    "f()",
    "g(B)",
    "[8]",
    "A[:]",
    "(A if yes() else B)",
    "max(A, B)",
]
NUMBERS = ["N", "9", "{list}[0]", "len({list})", "D['n']", "C.n", "N + 1", "int(yes())"]
STATEMENTS = [
    *(f"{target} = {{list}}" for target in ["A", "B", "D['k']", "C.x"]),
    *(f"{target} = {{number}}" for target in ["N", "D['n']", "C.n", "{list}[0]"]),
    *["{list}.insert(0, {number})", "A += [{number}]", "N += 1", "D = dict(D)", "f, g = g, f"],
    *["call({list}.insert, 0, 10)", "call(f)", "g()", "call(g, {list})", "kept.append(f)"],
    *["kept.append(lambda: {list}.reverse())", "[h() for h in kept]", "1 // (1 - yes())"],
    *["if {test}:{block}", "if {test}:{block}\nelse:{block}", "for _ in range(1 + {test}):{block}"],
    *["try:{block}\nexcept ZeroDivisionError:{block}", "try:{block}\nfinally:{block}"],
    *[f"def {name}(p={{list}}):{{body}}" for name in "fg"],
]
TESTS = ["yes()", "(not yes())", "({number} > 4)"]


def random_text(chooser, pattern, depth=0):
    def lines():
        choices = [s for s in STATEMENTS if depth < 2 or "{b" not in s]
        return [random_text(chooser, chooser.choice(choices), depth + 1) for _ in range(2)]

    def fill(match):
        if kinds := {"list": LISTS, "number": NUMBERS, "test": TESTS}.get(match[1]):
            return random_text(chooser, chooser.choice(kinds))
        block = lines()
        if match[1] == "body":
            block = [
                line for line in block if not re.search(r"\b[fgh][(),]", line)
            ]  # No recursion.
            block = ["global A, B, D, N, f, g", "p.append(11)", *block, "return p"]
            del block[1 : chooser.randint(1, 2)]
        return textwrap.indent("\n" + "\n".join(block), "    ")

    return re.sub(r"{(\w+)}", fill, pattern)


def random_form(seed):
    """Source that Python can run, and the VALUE that it sets."""
    chooser = random.Random(seed)
    while True:
        patterns = [*chooser.choices(STATEMENTS, k=chooser.randint(2, 6)), "VALUE = {number}"]
        source = UNSEEN + START + "\n".join(random_text(chooser, p) for p in patterns)
        with contextlib.suppress(RuntimeError, ZeroDivisionError):
            exec(source, names := {})
            return source, names["VALUE"]


def test_random_host_code(tmp_path):
    exact = 0
    for seed in range(count := int(os.environ.get("TILEC_HOST_FORMS", "60"))):
        source, expected = random_form(seed)
        write(tmp_path / "k.py", source + STORE)
        found = in_tilec(tmp_path)
        assert found == expected or "set it with -D VALUE=" in str(found), source
        exact += found == expected
    assert exact > count / 3
