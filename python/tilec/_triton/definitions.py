"""The source text of a live function, and the names that it reads."""

import ast
import functools
import inspect
import re
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from .._errors import CompileError

# The attributes that code reads from a value, and from those in turn. The key WHOLE says that it
# uses the value itself, and so may read any of its attributes elsewhere.
Reads = dict[str, "Reads"]
WHOLE = ""

_DEF = re.compile(r"\s*def\s+\w+\s*[(\[]")


@dataclass(frozen=True)
class Definition:
    name: str
    first_line: int
    lines: list[str]
    reads: Reads
    words: frozenset[str]  # Its attributes; with getattr or hasattr, that name and its strings.
    literals: tuple[object, ...]
    defaults: dict[str, str]  # By parameter, the name that now stands for its default.


def _gather_reads(node: ast.AST, ignored: set[str], reads: Reads) -> None:
    path = [WHOLE]
    while isinstance(node, ast.Attribute):
        path.append(node.attr)
        node = node.value
    if isinstance(node, ast.Name) and node.id not in ignored:
        for name in (node.id, *reversed(path)):
            reads = reads.setdefault(name, {})
        return
    for child in ast.iter_child_nodes(node):
        _gather_reads(child, ignored, reads)


def _written_defaults(arguments: ast.arguments) -> list[tuple[str, ast.expr]]:
    positional = [*arguments.posonlyargs, *arguments.args]
    pairs = [
        *zip(
            positional[len(positional) - len(arguments.defaults) :], arguments.defaults, strict=True
        ),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return [(parameter.arg, default) for parameter, default in pairs if default]


def live_defaults(function: FunctionType) -> dict[str, Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    pairs = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    return dict(pairs) | (function.__kwdefaults__ or {})


def _replace(lines: list[str], node: ast.expr, name: str) -> None:
    """The lines below keep their numbers."""
    first, last = node.lineno - 1, (node.end_lineno or 0) - 1
    # Columns count bytes.
    before = lines[first].encode()[: node.col_offset].decode()
    after = lines[last].encode()[node.end_col_offset :].decode()
    lines[first : last + 1] = (before + name + "\n" * (last - first) + after).split("\n")


@functools.lru_cache(maxsize=1024)
def _parse(
    code: CodeType, first_line: int, text: str, defaults: tuple[tuple[str, str | None], ...]
) -> Definition:
    """`defaults` has the repr of each live default that is a literal, and None for the others."""
    # Only the first line loses its indentation, so the others keep their columns.
    lines = text.strip().split("\n")
    tree = ast.parse(text.lstrip()).body[0]
    assert isinstance(tree, ast.FunctionDef)
    # Python evaluated each default at the `def`, where its names may have meant something else.
    live = dict(defaults)
    stand_ins: dict[str, str] = {}
    for name, node in reversed(_written_defaults(tree.args)):
        is_same = isinstance(node, ast.Constant) and repr(node.value) == live.get(name)
        if name in live and not is_same:
            stand_ins[name] = f"_tilec_default_{len(stand_ins)}_of_{tree.name}"
            _replace(lines, node, stand_ins[name])
    tree = ast.parse("\n".join(lines)).body[0]
    assert isinstance(tree, ast.FunctionDef)
    reads: Reads = {}
    _gather_reads(tree.args, set(stand_ins.values()), reads)
    for statement in tree.body:
        _gather_reads(statement, {*code.co_varnames, *code.co_cellvars}, reads)
    words = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    if asks := {"getattr", "hasattr"} & reads.keys():
        words |= asks | set(re.findall(r"""["'](\w+)["']""", text))
    literals = tuple(node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return Definition(tree.name, first_line, lines, reads, frozenset(words), literals, stand_ins)


def definition_of(jitted: Any, function: FunctionType) -> Definition:
    try:
        lines, start = jitted.raw_src, jitted.starting_line_number
    except AttributeError:
        try:
            lines, start = inspect.getsourcelines(function)
        except OSError:
            raise CompileError(f"cannot find the source of '{function.__qualname__}'") from None
    skipped = next(i for i, line in enumerate(lines) if _DEF.match(line))
    text = "".join(lines[skipped:])
    # Some projects rewrite a kernel's source after it is defined.
    current = getattr(jitted, "src", text)
    text = text if current.split() == text.split() else current
    defaults = tuple(
        (name, repr(value) if type(value) in (type(None), bool, int, float, str) else None)
        for name, value in live_defaults(function).items()
    )
    return _parse(function.__code__, start + skipped, text, defaults)
