"""No command loses a file of the user's, and a killed one leaves nothing behind."""

import ctypes
import functools
import os
import re
import select
import signal
import subprocess

import numpy as np
import pytest
from harness import EXAMPLES, TILEC, assert_same

FILL = """
    import triton
    import triton.language as tl
    from sizes import BLOCK
    import unused

    @triton.jit
    def fill(y):
        tl.store(y + tl.arange(0, BLOCK), 1.0)
"""
TRITON = "fill.py --signature *fp32 --grid 1"
RUN = "run k.tile N=4 --device=interpreter"


@pytest.fixture(autouse=True)
def sources(tilec):
    tilec.file((EXAMPLES / "add.tile").read_text(), "k.tile")
    tilec.file(FILL, "fill.py")
    tilec.file("import triton.language as tl\nBLOCK = tl.constexpr(8)\n", "sizes.txt")
    (tilec.folder / "sizes.py").symlink_to("sizes.txt")
    tilec.file("NOTHING = 0\n", "unused.py")


def contents(tilec):
    return {path: path.read_bytes() for path in tilec.folder.rglob("*") if path.is_file()}


def refusal(tilec, words, status):
    """The error of a command that must change no file."""
    before = contents(tilec)
    error = tilec(*words.split(), status=status).stderr
    assert contents(tilec) == before
    return error


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("compile k.mlir -o ./k.mlir --pipeline=cse", 2, "is an input"),
        ("compile k.mlir -o k.ptx --depfile=k.mlir", 2, "is an input"),
        ("compile k.tile -o link.svg.ptx", 2, "is an input"),
        ("compile k.tile -o hard.c", 2, "'hard.h' is an input"),
        ("compile k.tile -o k.ptx --tuning k.tuning --depfile sub/../k.tuning", 2, "is an input"),
        (f"compile {TRITON} -o k.ptx --depfile sizes.txt", 1, "is an input"),
        (f"compile {TRITON} -o k.ptx --depfile unused.py", 2, "is source code"),
        (f"run {TRITON} y=x.npy --device=interpreter --save y=sizes.txt", 1, "is an input"),
        (f"{RUN} --save out=k.tile", 2, "is an input"),
        (f"{RUN} --reference k.mlir --save out=k.mlir", 2, "is an input"),
        (f"{RUN} --tuning k.tuning --save out=k.tuning", 2, "is an input"),
        ("explain k.tile --svg link.svg", 2, "is an input"),
        ("tune k.tile N=4 --device=sim -o k.tile", 1, "not a tuning file"),
        ("explain k.tile x=x.npy --svg x.svg", 2, "is an input"),
        ("compile k.tile -o k.c --depfile sub/../k.h", 2, "two outputs"),
        (f"{RUN} --save x=new.npy --save out=./new.npy", 2, "two outputs"),
    ],
)
def test_an_input_is_never_replaced(tilec, words, status, cause):
    folder = tilec.folder
    tilec("compile", "k.tile", "-o", "k.mlir")
    tilec.file("tilec-tuning 1\n", "k.tuning")
    np.save(folder / "x.npy", np.zeros(8, np.float32))
    (folder / "sub").mkdir()
    (folder / "x.svg").symlink_to("x.npy")
    (folder / "link.svg").symlink_to("k.tile")
    (folder / "link.svg.ptx").symlink_to("link.svg")
    (folder / "hard.h").hardlink_to(folder / "k.tile")
    assert cause in refusal(tilec, words, status)


@pytest.mark.parametrize(
    "words", ["k.mlir -o ./k.mlir", "--o=k.mlir < k.mlir", "k.mlir --log-actions-to k.mlir"]
)
def test_tilec_opt_spares_its_input(tilec, words):
    tilec("compile", "k.tile", "-o", "k.mlir")
    before = contents(tilec)
    command = ["sh", "-c", f'"$0" --cse {words}', TILEC.with_name("tilec-opt")]
    result = subprocess.run(command, cwd=tilec.folder, capture_output=True, text=True)
    assert result.returncode == 2 and "is an input" in result.stderr
    assert contents(tilec) == before


def test_an_array_is_saved_over_its_own_file_which_stays_private(tilec, rng):
    path, x = tilec.folder / "x.npy", rng.standard_normal(4, np.float32)
    np.save(path, x)
    path.chmod(0o600)
    tilec(*RUN.split(), "x=x.npy", "y=@x", "out=@x", "--save", "out=x.npy")
    assert_same(np.load(path), 2 * x)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_result_is_compared_with_an_expected_file(tilec, rng):
    x = rng.standard_normal(4, np.float32)
    for name, array in dict(x=x, right=2.0 * x, near=2.002 * x, short=x[:3]).items():
        np.save(tilec.folder / f"{name}.npy", array)
    words = [*RUN.split(), "x=x.npy", "y=x.npy", "--expect"]
    assert "expect out: error 0," in tilec(*words, "out=right.npy").stdout
    assert "near.npy" in tilec(*words, "out=near.npy", status=1).stderr
    assert "check" not in tilec(*words, "out=near.npy", "--tolerance=0.01").stdout
    assert "has the shape" in tilec(*words, "out=short.npy", status=1).stderr
    assert "'z'" in tilec(*words, "z=right.npy", status=1).stderr
    tilec(*words, "out=near.npy", "--save", "out=near.npy", status=2)


def without_checksum(text):
    """As tilec 0.1.0 wrote it."""
    old, count = re.subn(r" Checksum: \w+", "", text)
    assert count == 1
    return old


@pytest.mark.parametrize("name", ["model.h", "model.c"])
def test_only_unedited_c_is_replaced_without_being_named(tilec, name):
    words, path = f"compile {TRITON} --target sm_80 -o model", tilec.folder / name
    tilec(*words.split())
    new = path.read_text()
    old = without_checksum(new)
    edits = [new + "int mine;\n", new.replace("void *", "float *"), old + "int mine;\n"]
    for text in [
        "struct Model;\n",
        *edits,
        old.replace("\nTilecStatus", "\n// Mine.\nTilecStatus"),
    ]:
        path.write_text(text)
        assert f"'{name}', which is not as tilec wrote it" in refusal(tilec, words, 1)
    for text in [old, "\ufeff" + new.replace("\n", "\r\n"), ""]:
        path.write_bytes(text.encode())
        tilec(*words.split())
        assert path.read_text() == new


DUMP = "-o k.ptx --dump st"


def test_a_dump_spares_edits_and_its_own_source(tilec):
    tilec("compile", "k.tile", *DUMP.split())
    stage = next(tilec.folder.glob("st/sm_90a/*tile-layout.mlir")).relative_to(tilec.folder)
    assert "is an input" in refusal(tilec, f"compile {stage} {DUMP}", 1)
    with (tilec.folder / stage).open("a") as file:
        file.write("// An hour of edits.\n")
    error = refusal(tilec, f"compile k.tile {DUMP}", 1)
    assert f"'{stage}', which is not as tilec wrote it" in error


def test_a_dump_spares_files_that_only_look_like_stages(tilec):
    (tilec.folder / "st/sm_90a").mkdir(parents=True)
    mine = tilec.folder / tilec.file("mine", "st/sm_90a/00-source.mlir")
    assert "not as tilec wrote it" in refusal(tilec, f"compile k.tile {DUMP}", 1)
    mine = mine.rename(mine.with_name("01-notes.mlir"))
    for _ in range(2):
        tilec("compile", "k.tile", *DUMP.split())
    assert mine.read_text() == "mine"


def test_a_dump_with_no_checksums_is_moved_aside(tilec):
    tilec("compile", "k.tile", *DUMP.split())
    (tilec.folder / "st/.sm_90a.checksums").unlink()
    before = {path.name: path.read_bytes() for path in tilec.folder.glob("st/sm_90a/*")}
    warning = tilec("compile", "k.tile", *DUMP.split()).stderr
    aside = tilec.folder / re.search("kept in '(.*)'", warning)[1]
    assert {path.name: path.read_bytes() for path in aside.iterdir()} == before
    assert sorted(os.listdir(tilec.folder / "st/sm_90a")) == sorted(before)


def move_source_to(tilec, name):
    (tilec.folder / name).mkdir()
    return (tilec.folder / "k.tile").rename(tilec.folder / name / "k.tile")


@pytest.mark.parametrize("name", ["label=gpu", "a:b", "a b#$(c)%", "[a]", "内核 (x86)"])
def test_make_and_ninja_follow_a_depfile(tilec, name):
    source = move_source_to(tilec, name)
    tilec("compile", source, "-o", "k.mlir", "--depfile", "k.d")
    tilec.file("include k.d\n%.mlir:\n\t@echo REBUILD\n", "Makefile")
    rule = "rule r\n command = echo REBUILD\n depfile = k.d\n generator = 1\nbuild k.mlir: r\n"
    tilec.file(rule, "build.ninja")
    for age, is_stale in [(-10, False), (10, True)]:
        os.utime(source, (0, (tilec.folder / "k.mlir").stat().st_mtime + age))
        for tool in ["make", "ninja"]:
            result = subprocess.run(tool, cwd=tilec.folder, capture_output=True, check=True)
            assert (b"REBUILD" in result.stdout) == is_stale, tool


@pytest.mark.parametrize("name", ["a;>RAN;b", "a|b", "a*", "a\\b", "[k]"])
def test_a_path_that_make_would_misread_is_refused(tilec, name):
    (tilec.folder / "k").mkdir()
    tilec.file("", "k/k.tile")
    move_source_to(tilec, name)
    assert "cannot name" in refusal(tilec, f"compile {name}/k.tile -o k.mlir --depfile k.d", 1)


def test_a_target_can_be_spelt_otherwise(tilec):
    words = f"compile {TRITON} -o SHELL=k.mlir --depfile k.d"
    assert "--depfile-target" in refusal(tilec, words, 1)
    tilec(*words.split(), "--depfile-target", "k.stamp")
    rule = (tilec.folder / "k.d").read_text().replace("\\\n", "").split()
    assert rule[:3] == ["k.stamp:", str(tilec.folder / "fill.py"), str(tilec.folder / "sizes.py")]


@pytest.mark.parametrize(
    ("words", "number"),
    [
        ("compile k.tile -o k.cubin", signal.SIGINT),
        ("compile k.tile -o k.cubin", signal.SIGTERM),
        ("compile k.tile -o k.cubin", signal.SIGKILL),
        ("tune k.tile N=4 --device=sim --trials=1 --propose=exec\tbin/ptxas", signal.SIGKILL),
    ],
)
def test_a_killed_command_leaves_nothing_behind(tilec, words, number):
    folder = tilec.folder
    (folder / "bin").mkdir()
    os.mkfifo(folder / "alive")
    tilec.file("#!/bin/sh\nexec sleep 100 > alive\n", "bin/ptxas")
    (folder / "bin/ptxas").chmod(0o755)
    before = set(folder.rglob("*"))
    env = os.environ | {"TILEC_CUDA": str(folder), "TMPDIR": str(folder)}
    # A shell has its background jobs ignore SIGINT, and their children inherit that.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with (
        subprocess.Popen(
            [TILEC, *words.split(" ")], cwd=folder, env=env, preexec_fn=heed
        ) as command,
        (folder / "alive").open() as alive,
    ):
        command.send_signal(number)
        assert select.select([alive], [], [], 30)[0]  # The pipe ends when the child does.
    assert set(folder.rglob("*")) == before


def test_an_output_has_no_name_while_it_is_written(tilec):
    """So a kill at that moment leaves nothing. Linux reports a nameless file as #INODE."""
    try:
        os.close(os.open(tilec.folder, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("the file system has no nameless files")
    libc, modified = ctypes.CDLL(None), 2
    with open(libc.inotify_init(), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(tilec.folder), modified) >= 0
        tilec("compile", EXAMPLES / "transpose.tile", "-o", "k.mlir")
        (tilec.folder / "last").write_text("so that there is an event")
        assert b"k.mlir" not in events.read(1 << 16)
    assert [path.name for path in tilec.folder.glob("k.mlir*")] == ["k.mlir"]
