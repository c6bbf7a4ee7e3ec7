"""`import` in .tile files, and repeated --kernel."""

import os
import re

import numpy as np
import pytest
from harness import INTERPRETER, SIMULATORS, assert_same, poisoned

SCALING = """
FACTOR, N = 3, 4

def scaled(x, factor=FACTOR):
    return x * factor + N

@kernel(grid=(1,))
def scale(x: f32[M], y: f32[M], SHIFT: const = tune(8, 16)):
    y[:] = scaled(x[:])

@kernel(grid=(1,))
def unused(x: f32[M]):
    x[0] = a_mistake
"""

SHIFTING = """
from ..scaling import scaled
FACTOR = 100

@kernel(grid=(1,))
def scale(x: f32[N], y: f32[N]):
    y[:] = scaled(x[:]) + FACTOR

@graph
def reshape(x: f32[N], y: f32[N]):
    scale(x, y)
"""

MAIN = """
import scaling
from parts import shifting
FACTOR = 7

@graph
def main(x: f32[N], y: f32[N], z: f32[N]):
    scaling.scale(x, y)
    shifting.reshape(x, z)

@kernel(grid=(1,))
def own(x: f32[N], y: f32[N]):
    y[:] = scaling.scaled(x[:], FACTOR) + shifting.FACTOR
"""

X = np.float32([1, 2, 3, 4, 5])


@pytest.fixture(autouse=True)
def project(tilec):
    (tilec.folder / "parts").mkdir()
    tilec.file(SCALING, "scaling.tile")
    tilec.file(SHIFTING, "parts/shifting.tile")


def outputs(*names):
    return {name: poisoned(5, "f32") for name in names}


@pytest.mark.parametrize("device", [INTERPRETER, SIMULATORS[0]], ids=str)
def test_each_file_has_its_own_names(run):
    got = run(MAIN, "--kernel=main", x=X, **outputs("y", "z"))
    assert_same(got["y"], 3 * X + 4)
    assert_same(got["z"], 3 * X + 104)
    assert_same(run(MAIN, "--kernel=own", x=X, **outputs("y"))["y"], 7 * X + 104)


def test_a_definition_names_the_file(tilec):
    defines = {"FACTOR": 2, "scaling.N": 5, "shifting.FACTOR": 10}
    got = tilec.run(INTERPRETER, MAIN, "--kernel=own", defines=defines, x=X, **outputs("y"))
    assert_same(got["y"], 2 * X + 15)
    source = tilec.file("from scaling import scale")
    error = tilec("compile", source, "-DFACTOR=2", "-o", "k.mlir", status=1).stderr
    assert "did you mean 'scaling.FACTOR'" in error


def test_a_file_as_people_save_it_is_found_through_a_folder(tilec):
    path = tilec.folder / "parts/saved.tile"
    path.write_bytes(b"\xef\xbb\xbf" + SCALING.replace("\n", "\r\n").encode())
    got = tilec.run(INTERPRETER, "from saved import scale as k", "-Iparts", x=X, **outputs("y"))
    assert_same(got["y"], 3 * X + 4)
    assert got.stdout.startswith("k ran")


def functions(tilec, source, *flags):
    tilec("compile", source, "-o", "k.c", "--target=sm_80", "--switch=aligned=false", *flags)
    return re.findall(r"^TilecStatus tile_(\w+)", (tilec.folder / "k.h").read_text(), re.M)


def test_which_kernels_are_exported(tilec):
    source = tilec.file(f"from scaling import scale as theirs\n{MAIN}")
    assert functions(tilec, source) == ["own", "main"]
    flags = ["--kernel=theirs", "--kernel=main", "--kernel=theirs"]
    assert functions(tilec, source, *flags) == ["theirs", "main"]
    tilec("compile", source, "-o", "all.mlir", *flags, "--kernel=own")
    assert functions(tilec, "all.mlir", "--kernel=own", "--kernel=main") == ["own", "main"]
    for path in (source, "all.mlir"):
        error = tilec("compile", path, "-o", "k.c", "--kernel=own", "--kernel=no", status=1).stderr
        assert "there is no kernel 'no'" in error
    assert "one --kernel" in tilec("run", source, *flags, status=2).stderr


@pytest.mark.parametrize(
    "source, message",
    [
        ("import absent", "1:8: error: cannot import 'absent': there is no absent.tile beside"),
        ("from .parts.absent import f", "there is no parts/absent.tile in that folder"),
        (
            "from scaling import scaeld",
            "the module 'scaling' has no 'scaeld'; did you mean 'scaled'",
        ),
        ("from tilec import nroms", "no module 'tilec.nroms'; the library has tilec.attention,"),
        ("import parts.shifting", "write 'import parts.shifting as shifting'"),
        ("from scaling import *", "list the names"),
        ("import triton.language as tl", "Triton source needs a name that ends in .py"),
        ("import kernel", "kernel.tile' imports itself"),
        ("N = 1\nfrom scaling import N", "2:21: error: 'N' is already defined"),
        ("from scaling import scaled\ndef scaled(): pass", "already defined on line 1"),
        ("@kernel(grid=1)\ndef k():\n    import scaling", "must be at the top level"),
        ("import scaling", "the file has no kernel"),
        (
            "from scaling import unused",
            "scaling.tile:12:12: error: unknown name 'a_mistake'\n    x[0] = a_mistake",
        ),
    ],
)
def test_mistakes(tilec, source, message):
    assert message in tilec("compile", tilec.file(source), "-o", "k.mlir", status=1).stderr


def test_a_mistake_at_the_top_level_shows_who_imported_it(tilec):
    tilec.file("N = (", "broken.tile")
    error = tilec("compile", tilec.file("\nN = 1\nimport broken"), "-o", "k.mlir", status=1).stderr
    assert re.search(r"broken.tile:1:\d+: error: .*kernel.tile:2:8: note", error, re.S)


def test_the_depfile_lists_imports_and_they_are_never_overwritten(tilec):
    source = tilec.file(f"from tilec.norms import softmax\n{MAIN}")
    tilec("compile", source, "-o", "k.mlir", "--depfile=k.d")
    listed = {os.path.basename(word) for word in (tilec.folder / "k.d").read_text().split()}
    assert listed - {"\\"} == {"k.mlir:", "kernel.tile", "scaling.tile", "shifting.tile"}
    (tilec.folder / "link.mlir").hardlink_to(tilec.folder / "scaling.tile")
    assert "is an input" in tilec("compile", source, "-o", "link.mlir", status=1).stderr


def test_tuning_follows_imports(tilec):
    source = tilec.file("from scaling import scale")
    padded = SCALING.replace("y[:] = scaled(x[:])", "y[:] = scaled(x[:]) + sum(x[: 4096 // SHIFT])")
    tilec.file(padded, "scaling.tile")
    tilec("tune", source, "M=64", "--device=sim", "--trials=12", "-o", "k.tuning")

    def warnings():
        return tilec("compile", source, "--tuning=k.tuning", "-o", "k.ptx").stderr

    tilec.file(f"\ufeff# A comment changes nothing.\n{padded}", "scaling.tile")
    assert warnings() == ""
    tilec.file(padded.replace("3, 4", "3, 5"), "scaling.tile")
    assert "has changed since it was tuned" in warnings()
