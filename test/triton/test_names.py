"""The table in docs/triton.md says truly which of Triton's names and keywords are supported."""

import inspect
import re

import triton.language as tl
from command import lower, refusal, write
from harness import ROOT, Tilec
from triton.language.extra import libdevice

TABLE = (
    (ROOT / "docs/triton.md").read_text().split("## What is supported")[1].split("| From Triton")[0]
)
ROWS = {
    kind: re.findall(r"`(\w+)`", names)
    for kind, names in re.findall(r"^\| ([^|]+) \| (`.*) \|$", TABLE, re.M)
}
NAMES = [name for names in ROWS.values() for name in names]


def kernel(folder, *lines):
    body = "".join(f"    {line}\n" for line in lines)
    return write(folder / "names.py", f"@triton.jit\ndef kernel():\n{body}")


NEWER = "aggregate_replace atomic_load atomic_poll atomic_store expect_zero squeeze to_tensor"
NEWER += " unsqueeze"


def test_the_table_lists_each_name_once():
    assert sorted(NAMES) == sorted({*tl.__all__, *NEWER.split(), "advance"})


def public(owner):
    names = getattr(owner, "__all__", dir(owner))
    members = {name: getattr(owner, name) for name in names if name[0] != "_"}
    return [n for n, m in members.items() if callable(m) and m.__module__.startswith("triton.lang")]


def test_each_of_the_installed_names_is_taken_or_refused_by_name(tmp_path):
    owners = {
        "tl": tl,
        "tl.math": tl.math,
        "tl.target_info": tl.target_info,
        "tl.extra.cuda": tl.extra.cuda,
        "tl.extra.libdevice": libdevice,
        "tl.arange(0, 2)": tl.tensor,
    }
    names = [(text, name) for text, owner in owners.items() for name in public(owner)]
    questions = (f"tl.static_print(hasattr({text}, '{name}'))" for text, name in names)
    printed = Tilec(tmp_path)("compile", kernel(tmp_path, *questions), "-o", "k.mlir").stderr
    answers = re.findall(r"printed: (\w+)", printed)
    unexplained = []
    for (text, name), answer in zip(names, answers, strict=True):
        if answer == "True":
            continue
        message = refusal(kernel(tmp_path, f"{text}.{name}()")).splitlines()[0]
        if f".{name} is not supported" not in message:
            unexplained.append(message)
    assert unexplained == []


def test_the_table_is_true(tmp_path):
    claims = (f"tl.static_assert(hasattr(tl, '{n}'))" for n in NAMES)
    lower(kernel(tmp_path, *claims))


def keywords(name):
    function = getattr(tl, name)
    if name not in ("range", "static_range", "condition") and inspect.isclass(function):
        return []
    parameters = inspect.signature(getattr(function, "fn", function)).parameters.values()
    return [p.name for p in parameters if p.name[0] != "_" and "VAR" not in p.kind.name]


def test_functions_take_tritons_keywords(tmp_path):
    """Arguments are matched in order, so the first that is refused must be the last."""
    wrong = {}
    for name in filter(lambda name: callable(getattr(tl, name, None)), NAMES):
        if not (words := keywords(name)) or name.endswith(("_print", "_replace")):
            continue
        call = f"tl.{name}({''.join(f'{word}=0, ' for word in words)}the_last=0)"
        result = Tilec(tmp_path)("compile", kernel(tmp_path, call), "-o", "k.mlir", status=1)
        if "has no parameter 'the_last'" not in result.stderr:
            wrong[name] = result.stderr.splitlines()[0]
    assert wrong == {}


def test_slices_and_the_types_of_constants(tmp_path):
    claims = [
        "isinstance(N.type, tl.constexpr_type) and N.type.value == 4",
        "not isinstance(t.type, tl.constexpr_type) and not isinstance(t, tl.const)",
        "t.dtype != tl.void",
        "t[whole, None].shape == (4, 1) and isinstance(whole, tl.slice)",
        "(3, 4, 5)[tl.slice(1, None, None)] == (4, 5) and tl.slice(1, 2, None).stop == 2",
    ]
    start = ["N: tl.constexpr = 4", "t = tl.arange(0, N)", "whole = tl.slice(None, None, None)"]
    lower(kernel(tmp_path, *start, *(f"tl.static_assert({claim})" for claim in claims)))
