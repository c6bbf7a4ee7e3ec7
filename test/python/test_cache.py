"""The compiler library's disk cache."""

import ctypes
import fcntl
import os
import resource
import shutil
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import tilec
from tilec import _compiler, _native

PACKAGE = Path(tilec.__file__).parents[1]
SOURCE = "@kernel(grid=(1,))\ndef fill(y: i32[1], V: const = 1):\n    y[0] = V\n"
PROGRAM = f"""
import sys, tilec
sys.stdout.buffer.write(tilec.load_source({SOURCE!r}).compile("cubin"))
"""


def build(*options, text=SOURCE, path="fill.tile", output="ptx"):
    """The code, and whether the cache had it."""
    code, library = ctypes.POINTER(_native.CCode)(), _native.compiler()
    sources, options = [_compiler.Source(str(path), text)], [("output", output), *options]
    _compiler._finish(_compiler._call(library.tilecCompile, sources, options, ctypes.byref(code)))
    result = ctypes.string_at(code[0].data, code[0].bytes), code[0].was_cached
    library.tilecCodeFree(code)
    return result


def entries(cache):
    return sorted(cache.glob("*.tcache"))


def start(program=PROGRAM, **options):
    command = [sys.executable, "-B", "-c", program]
    return subprocess.Popen(command, cwd=PACKAGE, stdout=subprocess.PIPE, **options)


def test_whatever_changes_the_code_misses():
    requests = [
        lambda: build(),
        lambda: build(text=SOURCE.replace("= V", "= -V")),
        lambda: build(path="other.tile"),
        lambda: build(("define", "V=2")),
        lambda: build(("switch", "warps=2")),
        lambda: build(("target", "sm_80")),
        lambda: build(output="ll"),
    ]
    first = [request() for request in requests]
    assert not any(was_cached for _, was_cached in first)
    assert len({code for code, _ in first}) == len(requests)
    assert [request() for request in requests] == [(code, True) for code, _ in first]


def test_the_toolkit_is_in_the_key(tmp_path, monkeypatch):
    ptxas, libdevice = tmp_path / "bin/ptxas", tmp_path / "nvvm/libdevice/libdevice.10.bc"
    ptxas.parent.mkdir(), libdevice.parent.mkdir(parents=True)
    monkeypatch.setenv("TILEC_CUDA", str(tmp_path))
    for version in (b"1", b"2"):
        script = b'#!/bin/sh\nfor last; do :; done; [ $# = 1 ] || printf %s >"$last"'
        ptxas.write_bytes(script % version)
        ptxas.chmod(0o755)
        assert [build(output="cubin") for _ in range(2)] == [(version, False), (version, True)]
    libdevice.write_bytes(b"new")
    assert build(output="cubin") == (b"2", False)


def test_a_tuning_files_contents_are_in_the_key(tmp_path):
    path = tmp_path / "fill.tuning"
    for text, was_cached in [("", False), ("", True), ("# more", False)]:
        path.write_text(f"tilec-tuning 1\n{text}")
        with pytest.warns(tilec.CompileWarning, match="has no entry"):  # From the cache too.
            assert build(("tuning", str(path)))[1] == was_cached


def test_the_librarys_build_is_in_the_key(tmp_path, cache):
    """A copy of the library whose id differs by one bit stands for another build."""
    (tmp_path / "lib").mkdir()
    for name in ("libtilec.so", "libtilec-compiler.so"):
        copy = shutil.copy(_native.library_folder() / name, tmp_path / "lib")
    environment = os.environ | {"TILEC_BUILD": str(tmp_path)}
    program = f"import tilec; tilec.load_source({SOURCE!r})"
    assert not start(program).wait() and not start(program, env=environment).wait()
    assert len(entries(cache)) == 1
    with open(copy, "r+b") as file:
        head = file.read(4096)
        at = head.index(b"\3\0\0\0GNU\0") + 8
        os.pwrite(file.fileno(), bytes([head[at] ^ 1]), at)
    assert not start(program, env=environment).wait()
    assert len(entries(cache)) == 2


def test_imported_files_are_checked(tmp_path):
    text = (
        "import triton, triton.language as tl\nfrom values import V\n"
        "@triton.jit\ndef fill(y):\n    tl.store(y, V)\n"
    )
    (main := tmp_path / "main.py").write_text(text)
    (far := tmp_path / "far").mkdir()

    def ptx():
        return build(("signature", "*i32"), ("import-folder", str(far)), text=text, path=main)

    # The last hides the others, from a place where there was no file before.
    for folder, value in [(far, b"1234"), (far, b"2345"), (tmp_path, b"3456")]:
        (folder / "values.py").write_bytes(b"V = " + value)
        code, was_cached = ptx()
        assert value in code and not was_cached
        assert ptx() == (code, True)


def test_a_new_plugin_is_noticed(tmp_path):
    text = (
        "import importlib, os, triton, triton.language as tl, values\n"
        "for f in os.listdir('plugins'): importlib.import_module('plugins.' + f[:-3])\n"
        "@triton.jit\ndef fill(y):\n    tl.store(y, values.V)\n"
    )
    (main := tmp_path / "main.py").write_text(text)
    (tmp_path / "values.py").write_text("V = 1234")
    (tmp_path / "plugins").mkdir()

    def was_cached():
        return build(("signature", "*i32"), text=text, path=main)[1]

    assert [was_cached(), was_cached()] == [False, True]
    for source in ["", "N = 1"]:
        (tmp_path / "plugins/one.py").write_text(source)
        assert [was_cached(), was_cached()] == [False, True]


def test_the_environment_variables_that_are_read_are_checked(monkeypatch):
    text = (
        "import os, triton, triton.language as tl\nV = int(os.getenv('FILL', '1234') or 4321)\n"
        "@triton.jit\ndef fill(y):\n    tl.store(y, V)\n"
    )

    def ptx():
        return build(("signature", "*i32"), text=text, path="fill.py")

    for setting, value in [(None, b"1234"), ("2345", b"2345"), ("", b"4321")]:
        if setting is not None:
            monkeypatch.setenv("FILL", setting)
        code, was_cached = ptx()
        assert value in code and not was_cached
        monkeypatch.setenv("UNREAD", value.decode())
        assert ptx() == (code, True)


def test_a_damaged_entry_is_rebuilt(cache):
    build(("define", "V=2"))
    (other,) = entries(cache)
    code, _ = build()
    (entry,) = set(entries(cache)) - {other}
    good = entry.read_bytes()
    cuts = [good[:length] for length in (0, 7, 71, 72, len(good) - 1)]
    places = [0, 8, 16, 48, 55, 56, 64, 100, len(good) - 1]
    flips = [good[:at] + bytes([good[at] ^ 0x80]) + good[at + 1 :] for at in places]
    for bad in [*cuts, *flips, good + b"\0", other.read_bytes()]:
        entry.write_bytes(bad)
        assert build() == (code, False)
        assert entry.read_bytes() == good


def test_processes_race_into_an_empty_cache(cache):
    processes = [start(stderr=subprocess.PIPE) for _ in range(8)]
    (result,) = {(*process.communicate(), process.returncode) for process in processes}
    assert result[0].startswith(b"\x7fELF") and result[1:] == (b"", 0)
    assert len(entries(cache)) == 2 and len(list(cache.iterdir())) == 3
    assert build(path="source.tile", output="cubin") == (result[0], True)


def test_a_kill_in_the_middle_of_a_write(cache):
    """The system kills a process whose file passes its limit, here with the lock held."""
    program = (
        "import signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
        f"import tilec; tilec.load_source({SOURCE!r})"
    )

    def limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (80, 80))

    assert start(program, preexec_fn=limit).wait() == -signal.SIGXFSZ
    assert (cache / "tilec-draft").stat().st_size == 80 and not entries(cache)
    assert [build(path="source.tile", output="interface")[1] for _ in range(2)] == [False, True]
    assert not (cache / "tilec-draft").exists()


@pytest.mark.parametrize("ledger", [None, b"", b"\0" * 16])
def test_the_size_is_bounded_and_the_oldest_go(cache, ledger):
    def interface(value):
        return build(("define", f"V={value}"), ("cache-size", "40K"), output="interface")[1]

    interface(0)
    (kept,) = entries(cache)
    (cache / "notes.txt").write_text("mine")
    for value in range(1, 30):
        # The clock may not tick between two uses.
        for entry in entries(cache):
            os.utime(entry, (0, entry.stat().st_mtime - 10))
        assert interface(0)
        if ledger is not None:
            (cache / "tilec-ledger").write_bytes(ledger)
        assert not interface(value)
        assert len(entries(cache)) <= 10
    assert kept.exists() and interface(29) and interface(25) and not interface(1)
    assert (cache / "notes.txt").read_text() == "mine"


def test_a_size_of_zero_turns_it_off(cache, monkeypatch):
    monkeypatch.setenv("TILEC_CACHE_SIZE", "0")
    assert not build()[1] and not build()[1] and not cache.exists()


def test_a_cache_that_cannot_be_written_only_warns(cache):
    cache.write_text("a file")
    with pytest.warns(tilec.CompileWarning, match="cannot write to the cache .*Not a directory"):
        assert b".entry fill" in build()[0]


def test_a_stuck_writer_stops_no_one(cache):
    build()
    with open(cache / "tilec-ledger") as ledger:
        fcntl.flock(ledger, fcntl.LOCK_EX)
        with warnings.catch_warnings(action="error"):
            assert build()[1]
        with pytest.warns(tilec.CompileWarning, match="keeps it locked"):
            assert b".entry fill" in build(("define", "V=2"))[0]


def test_an_edit_to_an_imported_tile_file_is_noticed(tmp_path, monkeypatch):
    source = "from sizes import MARK\n@kernel(grid=1)\ndef mark(y: i32[1]):\n    y[0] = MARK\n"
    (tmp_path / "k.tile").write_text(source)
    for mark in (3, 4):
        (tmp_path / "sizes.tile").write_text(f"MARK = {mark}")
        monkeypatch.chdir(tmp_path)
        module = tilec.load("k.tile")
        monkeypatch.chdir(tmp_path.parent)  # Before it is compiled.
        module.mark(y := np.int32([0]))
        assert y[0] == mark
    with pytest.raises(tilec.CompileError, match="cannot import 'sizes'"):
        tilec.load_source(source)


def test_text_can_import_the_library():
    module = tilec.load_source("from tilec.sampling import greedy")
    module.greedy(np.float32([[1, 5, 2]]), tokens := np.int32([-1]))
    assert tokens[0] == 1
