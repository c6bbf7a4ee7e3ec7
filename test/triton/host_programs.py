"""Random host code, whose VALUE a reader gets wrong if it misses a change.

`yes()` is true, and `call(f, ...)` calls f, in ways that tilec cannot follow.
"""

import contextlib
import itertools
import random
import re
import textwrap

UNSEEN = "from operator import call\nfrom os import getpid\ndef yes(): return getpid() > 0\n"

# One change, by a long way round: get hold of something, carry it, take a part, and change that.
# In a step, @ is what is held, $x is a new name, and the line `... E` goes on, holding E.

HOME = """
import enum, typing
N, L, K = 1, [5, 3], tl.constexpr(1)
D = {"l": [5, 3], "n": 1}
class C:
    l, n = [5, 3], 1
    def set(self): self.n = 2
class P(typing.NamedTuple):
    l: list
    n = 1
class E(enum.Enum):
    A = 1
    def n(self): return 1
c, p = C(), P([5, 3])
def get(): return L
def default(l=[5, 3], n=1): return l[0] + n
def bump():
    global N
    N = 2
def counter():
    n = 1
    def step():
        nonlocal n
        n = 2
    return step, lambda: n
step, count = counter()
"""
LIBRARIES = """
import builtins, collections, contextlib, functools, heapq, importlib, inspect, operator, sys
import types
from unittest import mock
"""
# Each global: its kind, what is read at the end, and how to set it back.
GLOBALS = {
    "L": ("list", "~.L[0]", "~.L = [5, 3]"),
    "D": ("dict", "~.D['l'][0] + ~.D['n']", "~.D = {'l': [5, 3], 'n': 1}"),
    "C": ("holder", "~.C.l[0] + ~.c.n", "~.C.l, ~.C.n = [5, 3], 1"),
    "c": ("instance", "~.C.l[0] + ~.c.n", "~.c = ~.C()"),
    "P": ("class", "~.p.n", "~.P.n = 1"),
    "p": ("tuple", "~.p.l[0] + ~.p.n", "~.p = ~.P([5, 3])"),
    "E": ("enum", "~.E.A.n()", "pass"),
    "K": ("constexpr", "~.K.value", "~.K = tl.constexpr(1)"),
    "get": ("getter", "~.L[0]", "~.L = [5, 3]"),
    "default": ("default", "~.default()", "pass"),
    "bump": ("function", "~.N", "~.N = 1"),
    "step": ("function", "~.count()", "pass"),
    "count": ("closure", "~.count()", "pass"),
    "N": (None, "~.N", "~.N = 1"),
}
# ~ is the module's name, and ? the global's.
STARTS = [
    ("module", "import ~\n... ~"),
    ("module", "... importlib.import_module('~')"),
    *[("module", "... importlib.import_module('~' * yes())")] * 4,
    ("module", "... call(importlib.import_module, '~')"),
    ("module", "... __import__('~' * yes(), fromlist=['N'])"),
    ("module", "import ~\n... sys.modules['~' * yes()]"),
    ("module", "import ~\n... dict(sys.modules)['~']"),
    ("module", "import ~\n... call(lambda s: s.modules, sys)['~']"),
    ("module", "from ~ import get as $f\n... inspect.getmodule($f)"),
    ("table", "from ~ import get as $f\n... $f.__globals__"),
    ("table", "from ~ import get as $f\n... call(lambda: $f).__globals__"),
    *[("global", "from ~ import ? as $a\n... $a")] * 4,
]
PARTS = {
    "module": [
        *[("global", "... @.?")] * 4,
        ("global", "... getattr(@, '?')"),
        ("global", "... getattr(@, '?', None)"),
        ("global", "... getattr(@, '?' * yes())"),
        ("global", "... functools.reduce(getattr, ['?' * yes()], @)"),
        ("global", "... operator.attrgetter('?')(@)"),
        ("global", "... dict(inspect.getmembers(@))['?']"),
        ("global", "... @.__getattribute__('?')"),
        ("global", "import exports\nexports.export(@, '?' * yes())\n... exports.?"),
        ("global", "import exports\nexports.export(@, '?')\nfrom exports import ? as $a\n... $a"),
        ("table", "... vars(@)"),
        ("table", "... @.__dict__"),
        ("table", "... @.get.__globals__"),
    ],
    "table": [
        ("global", "... @['?']"),
        ("global", "... @['?' * yes()]"),
        ("global", "... @.get('?')"),
        ("global", "... dict(@)['?']"),
        ("global", "... [v for k, v in @.items() if k == '?'][0]"),
        ("global", "... eval('?' * yes(), @)"),
    ],
    "list": [("list", "... @.copy.__self__"), ("call", "... @.reverse")],
    "dict": [
        ("list", "... @['l']"),
        ("list", "... @.get('l' * yes())"),
        ("list", "... next(iter(@.values()))"),
        ("list", "... {**@}['l']"),
    ],
    "holder": [("list", "... @.l"), ("list", "... vars(@)['l']"), ("instance", "... @()")],
    "instance": [
        ("list", "... getattr(@, 'l' * yes())"),
        ("holder", "... type(@)"),
        ("holder", "... @.__class__"),
        ("call", "... @.set"),
    ],
    "tuple": [("list", "... @.l"), ("list", "... @[0]"), ("class", "... type(@)")],
    "getter": [("list", "... @()"), ("list", "... call(@)")],
    "default": [("list", "... @.__defaults__[0]")],
    "function": [("call", "... @"), ("call", "... functools.partial(@)")],
}
SET_N = ["@.n = 2", "@.n += 1", "setattr(@, 'n' * yes(), 2)", "call(setattr, @, 'n', 2)"]
CHANGES = {
    "module": [
        *(change.replace("n", "N") for change in SET_N),
        "@.__setattr__('N', 2)",
        "builtins.setattr(@, 'N', 2)",
        "call(object.__setattr__, @, 'N', 2)",
        "operator.methodcaller('__setattr__', 'N', 2)(@)",
        "mock.patch.object(@, 'N', 2).start()",
    ],
    "table": [
        "@['N'] = 2",
        "@['N' * yes()] += 1",
        "@.update(N=2)",
        "operator.setitem(@, 'N', 2)",
        "exec('N = 2' * yes(), @)",
        "$t = @\n$t |= {'N': 2}",
    ],
    "list": [
        "@.reverse()",
        "@[0] = 2",
        "del @[0]",
        "@[:] = [2]",
        "heapq.heapify(@)",
        "list.sort(@)",
        "$l = @\n$l *= 0\n$l += [2]",
        "@.__delitem__(0)",
    ],
    "dict": ["@['n'] = 2", "@.update(n=2)", "collections.ChainMap(@)['n'] = 2"],
    "holder": SET_N,
    "instance": [*SET_N, "vars(@).update(n=2)"],
    "class": SET_N,
    "enum": ["@.n = lambda _: 2", "setattr(@, 'n' * yes(), lambda _: 2)"],
    "constexpr": ["@.value = 2", "setattr(@, 'value' * yes(), 2)"],
    "default": ["@.__defaults__ = ([5], 2)"],
    "closure": ["@.__closure__[0].cell_contents = 2"],
    "call": ["@()", "call(@)", "[*map(call, [@])]"],
}
CARRIERS = [
    "$a = @\n... $a",
    "$a = [@]\n... $a[0]",
    "$a = {'k': (@,)}\n... $a['k'][0]",
    "$a = []\n$a.append(@)\n... $a.pop()",
    "$a, *$b = @, 0\n... $a",
    "$a = collections.deque([@])\n... $a[0]",
    "$a = types.SimpleNamespace()\n$a.x = @\n... $a.x",
    "class $C: x = @\n... $C.x",
    "class $C:\n    def __init__(self, x): self.x = x\n$a = $C(@)\n... $a.x",
    "class $C:\n    @property\n    def x(self): return @\n... $C().x",
    "class $C:\n    def run(self, $a):\n        ... $a\n$C().run(@)",
    "... (@ if yes() else None)",
    "... (None or @)",
    "... ($a := @)",
    "... call(lambda: @)",
    "... next(x for x in [@])",
    "... max([@], key=id)",
    "$a = sys\nif yes(): $a = @\n... $a",
    "$a = call(lambda: @)\nif not yes(): $a = heapq\n... $a",
    "def $f($a=@): return $a\n... $f()",
    "def $f(): yield @\n... next($f())",
    "def $f(x): return lambda: x\n$g = $f(@)\n... $g()",
    "def $f($a):\n    ... $a\n$f(@)",
    "def $f($a):\n    ... $a\ncall($f, @)",
    "def $f(self):\n    ... self\ncall($f, @)",
    "def $f(*$a, **$b):\n    ... $b['x']\n$f(x=@)",
    "def $f():\n    def $g():\n        ... $a\n    $a = @\n    $g()\ncall($f)",
    "def $f():\n    global $a\n    $a = @\ncall($f)\n... $a",
    "def $f():\n    $a = @\n    return locals()\n... $f()['$a']",
    "def $f():\n    return sys._getframe(1).f_locals['x']\ndef $g(x): return $f()\n... $g(@)",
    "for $a in [@] * yes():\n    ... $a",
    "for $i in range(2 * yes()):\n    if $i:\n        ... $a\n    $a = @",
    "try: raise KeyError(@)\nexcept KeyError as $e:\n    ... $e.args[0]",
    "with contextlib.nullcontext(@) as $a:\n    ... $a",
    "match [@]:\n    case [$a]:\n        ... $a",
    "import shelf\nshelf.$a = @\n... shelf.$a",
    "import shelf\nshelf.put(@)\nfrom shelf import take as $f\n... $f()",
    "globals()['$a' * yes()] = @\n... $a",
    "if yes():\n    ... @",
    *["for _ in range(yes()):\n    ... @"] * 4,
    "def $f():\n    global $a\n    $a = call(lambda: @)\n$a = sys\n... ($f() or $a)",
    "if not yes(): pass\nelse:\n    ... @",
    "while yes():\n    ... @\n    break",
    "try:\n    ... @\n    1 // (1 - yes())\nexcept ZeroDivisionError: pass",
    "try: 1 // (1 - yes())\nexcept ZeroDivisionError:\n    ... @",
    "jit = lambda f: f\nfor _ in range(yes()):\n    @ jit\n    def $f():\n        ... @\n    $f()",
    "def $f():\n    ... @\n    yield\n[*$f()]",
    # RESET undoes, in code that is followed, what the reader has made unknown so far.
    "def $f():\n    ... @\n$q = collections.deque([$f])\nRESET\n$q[0]()",
    "class $C:\n    def __del__(self):\n        ... @\n$a = $C()\nRESET\n$a = None",
]
OTHERS = {
    "shelf.py": "kept = []\ndef put(x): kept.append(x)\ndef take(): return kept[-1]\n",
    "exports.py": "def export(module, name): globals()[name] = getattr(module, name)\n",
    "pkg/__init__.py": "",
}
# The change may stand in a module of its own, whose first import may be anywhere.
PLACES = [
    *["@"] * 6,
    "getattr(importlib.import_module('k' * yes()), 'yes' * yes())\nRESET\n@",
    "import other",
    "if not yes(): import other",
    "try: import other\nexcept ZeroDivisionError: pass",
    "if not yes(): import other\nRESET\nimport other",
    "def load(): import other\nqueue = collections.deque([load])\nRESET\nqueue[0]()",
]


def _steps(chooser, name):
    """From the start to the change, with carriers in between."""
    while True:
        kind, step = chooser.choice(STARTS)
        steps = [step]
        while kind := GLOBALS[name][0] if kind == "global" else kind:
            steps += chooser.choices(CARRIERS, k=chooser.choice([0, 0, 1, 1, 2]))
            changes = (
                CHANGES.get(kind, []) if name == "N" or kind not in ("module", "table") else []
            )
            if changes and (name == "N" or kind not in PARTS or chooser.random() < 0.5):
                return [*steps, chooser.choice(changes)]
            kind, step = chooser.choice(PARTS[kind])
            steps.append(step)


def _join(steps, held, numbers):
    if not steps:
        return ""
    text = re.sub(r"\$(\w)", rf"\g<1>{next(numbers)}", steps[0])
    text = re.sub(r"@(?! jit|property)", held, text)

    def go_on(match):
        return textwrap.indent(_join(steps[1:], match[2], numbers), match[1])

    return re.sub(r"^( *)\.\.\. (.*)", go_on, text, flags=re.M)


def far_change(seed):
    """The text of each file. Python may refuse them, as where a class hides a name."""
    chooser = random.Random(seed)
    name = chooser.choice([*GLOBALS, "L", "L", "N", "N", "N"])
    home = chooser.choice(["k", "home", "home", "pkg.home"])
    _, result, reset = GLOBALS[name]
    code, place = _join(_steps(chooser, name), "", itertools.count()), chooser.choice(PLACES)
    start = HOME if home == "k" else chooser.choice(["import ~\n", ""])
    files = {
        "k.py": f"{UNSEEN}{LIBRARIES}{start}{place.replace('@', code)}\n"
        f"import ~ as last\nVALUE = {result.replace('~', 'last')}\n",
        "other.py": f"{UNSEEN}{LIBRARIES}{code}\n",
    }
    reset = f"import ~ as again; {reset.replace('~', 'again')}"
    for path, text in files.items():
        files[path] = text.replace("RESET", reset).replace("~", home).replace("?", name)
    return OTHERS | {"home.py": HOME, "pkg/home.py": HOME} | files


# Many changes among a few names.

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


def _random_text(chooser, pattern, depth=0):
    def lines():
        choices = [s for s in STATEMENTS if depth < 2 or "{b" not in s]
        return [_random_text(chooser, chooser.choice(choices), depth + 1) for _ in range(2)]

    def fill(match):
        if kinds := {"list": LISTS, "number": NUMBERS, "test": TESTS}.get(match[1]):
            return _random_text(chooser, chooser.choice(kinds))
        block = lines()
        if match[1] == "body":
            block = [
                line for line in block if not re.search(r"\b[fgh][(),]", line)
            ]  # No recursion.
            block = ["global A, B, D, N, f, g", "p.append(11)", *block, "return p"]
            del block[1 : chooser.randint(1, 2)]
        return textwrap.indent("\n" + "\n".join(block), "    ")

    return re.sub(r"{(\w+)}", fill, pattern)


def many_changes(seed):
    """Source that Python can run, and the VALUE that it sets."""
    chooser = random.Random(seed)
    while True:
        patterns = [*chooser.choices(STATEMENTS, k=chooser.randint(2, 6)), "VALUE = {number}"]
        source = UNSEEN + START + "\n".join(_random_text(chooser, p) for p in patterns)
        with contextlib.suppress(RuntimeError, ZeroDivisionError):
            exec(source, names := {})
            return source, names["VALUE"]


CONFIG = """\
BLOCK, SIZES, OTHER = 2, [1], 7
def set_block(n):
    global BLOCK
    BLOCK = n
def register(f):
    SIZES.append(f)
    return f
"""

PLUGINS = {
    "nothing": "from pkg.config import BLOCK\nTWICE = 2 * BLOCK",
    "mutates": "from pkg.config import SIZES\nSIZES.append(3)",
    "registers": "from pkg.config import register\n@register\ndef f(): pass",
    "calls": "from pkg.config import set_block\nset_block(3)",
    "assigns": "from pkg import config\nconfig.BLOCK = 3",
}

EACH = "for m in pkgutil.iter_modules(__path__): "
PACKAGE = "pkg/plugins/__init__.py"

# The file that finds pkg/plugins/one.py, and how.
DISCOVERIES = {
    "iter_modules": (PACKAGE, EACH + "import_module(f'{__name__}.{m.name}')"),
    "a sum": (PACKAGE, EACH + "import_module(__name__ + '.' + m.name)"),
    "relative": (PACKAGE, EACH + "import_module(f'.{m.name}', package=__package__)"),
    "a variable": (PACKAGE, EACH + "name = '%s.%s' % (__name__, m.name); import_module(name)"),
    "a scanned function": (
        PACKAGE,
        f"def load():\n    {EACH}import_module('.' + m.name, __name__)\ncall(load)",
    ),
    "a list of names": (
        "pkg/__init__.py",
        "NAMES = ['pkg.plugins.one']\n"
        "def load():\n    for name in NAMES: import_module(name)\ncall(load)",
    ),
    "walk_packages": (
        "pkg/__init__.py",
        "for m in pkgutil.walk_packages(__path__, 'pkg.'): import_module(m.name)",
    ),
    "a script": (
        "k.py",
        "for f in os.listdir('pkg/plugins'):\n"
        "    if f[0] != '_': import_module('pkg.plugins.' + f[:-3])",
    ),
    "a script's path": (
        "k.py",
        "sys.path.append('pkg/plugins')\n"
        "for f in os.listdir('pkg/plugins'):\n    if f[0] != '_': import_module(f[:-3])",
    ),
    "a file's location": (
        "k.py",
        "for path in glob.glob('pkg/plugins/*.py'):\n"
        "    spec = importlib.util.spec_from_file_location('plugin', path)\n"
        "    spec.loader.exec_module(importlib.util.module_from_spec(spec))",
    ),
}


def with_plugin(discovery, plugin):
    """The files of a program whose plug-in no import names. k.py ends with `config` in scope."""
    path, code = DISCOVERIES[discovery]
    files = {"k.py": "", "pkg/__init__.py": "", PACKAGE: ""}
    imports = "import glob, importlib.util, os, pkgutil, sys\nfrom importlib import import_module"
    files[path] = f"{UNSEEN}\n{imports}\n{code}\n"
    files["k.py"] = f"{UNSEEN}\n{files['k.py']}import pkg.plugins\nfrom pkg import config\n"
    return files | {"pkg/config.py": CONFIG, "pkg/plugins/one.py": plugin}
