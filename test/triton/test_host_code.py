"""Host code against Python itself: a constant is what Python computes, or it is refused by name.

The files in forms/ hold the cases. Each starts with `== TITLE`, and ends with an expression. A line
`-- PATH` starts another module, and `-- k.py` the kernel's own.
"""

import ast
import importlib
import multiprocessing
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command import STORE, write
from harness import TILEC
from host_programs import DISCOVERIES, PLUGINS, UNSEEN, far_change, many_changes, with_plugin

pytest.importorskip("triton")

COUNT = int(os.environ.get("TILEC_HOST_FORMS", "60"))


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
    """In a process of its own, since a form may change anything. None if it raises."""
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(
        target=import_and_send, args=(folder, theirs)
    )
    child.start()
    child.join()
    return None if child.exitcode else ours.recv()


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
    assert expected is not None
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


def test_random_host_code(tmp_path):
    exact = 0
    for seed in range(COUNT):
        source, expected = many_changes(seed)
        write(tmp_path / "k.py", source + STORE)
        found = in_tilec(tmp_path)
        assert found == expected or "set it with -D VALUE=" in str(found), source
        exact += found == expected
    assert exact > COUNT / 3


def test_a_change_by_a_long_way_round(tmp_path):
    compared = exact = 0
    for seed in range(COUNT):
        folder, files = tmp_path / str(seed), far_change(seed)
        for name, source in files.items():
            write(folder / name, source + STORE * (name == "k.py"))
        if (expected := in_python(folder)) is not None:
            found = in_tilec(folder)
            assert found == expected or "set it with -D VALUE=" in str(found), folder
            compared, exact = compared + 1, exact + (found == expected)
    assert compared > COUNT * 0.8 and exact > 0


@pytest.mark.parametrize("discovery", DISCOVERIES)
def test_a_plugin_changes_only_what_it_names(discovery, tmp_path):
    for change, plugin in PLUGINS.items():
        folder = tmp_path / change
        for name, source in with_plugin(discovery, plugin).items():
            write(folder / name, source)
        start = (folder / "k.py").read_text()
        write(folder / "k.py", f"{start}VALUE = config.BLOCK + len(config.SIZES){STORE}")
        expected, found = in_python(folder), in_tilec(folder)
        assert expected == (3 if change == "nothing" else 4)
        assert found == expected or "set it with -D VALUE=" in str(found), change
    write(folder / "k.py", f"{start}VALUE = config.OTHER{STORE}")
    assert in_tilec(folder) == 7


def test_the_depfile_lists_plugins_and_their_folder(tmp_path):
    for name, source in with_plugin("iter_modules", PLUGINS["assigns"]).items():
        write(tmp_path / name, source + f"VALUE = 1{STORE}" * (name == "k.py"))
    flags = ["--signature=*fp64", "-o", "k.mlir", "--depfile=k.d"]
    subprocess.run([TILEC, "compile", "k.py", *flags], cwd=tmp_path, check=True)
    listed = {(tmp_path / word).resolve() for word in (tmp_path / "k.d").read_text().split()}
    assert {tmp_path / "pkg/plugins", tmp_path / "pkg/plugins/one.py"} <= listed
