"""Custom pipelines, and dumps after every pass."""

import os
import re

import numpy as np
import pytest
from harness import EXAMPLES, ROOT, SIMULATORS, assert_same, poisoned

ADD = EXAMPLES / "add.tile"
TUNED = """
    @kernel(grid=(cdiv(M, 64), cdiv(N, BN)))
    def product(a: f16[M, K], b: f16[K, N], c: f32[M, N], BN: const = tune(128, 32)):
        m, n = program_id(0) * 64, program_id(1) * BN
        acc = zeros((64, BN), f32)
        for k in range(0, K, 64):
            acc += a[m : m + 64, k : k + 64] @ b[k : k + 64, n : n + BN]
        c[m : m + 64, n : n + BN] = acc
"""


def stages(folder):
    return [path.name[3:] for path in sorted(folder.iterdir())]


def test_every_pass_has_a_lit_file_of_its_own():
    """The file is named after the pass, and runs it. The conversion has a folder."""
    table = (ROOT / "include/tilec/Transforms/Passes.def").read_text()
    names = re.findall(r'^PASS\(\w+,\s*"([^"]+)"', table, re.M)
    assert len(names) == table.count("\nPASS(")

    def is_tested(name):
        stem = name.removeprefix("tile-")
        pattern = "Conversion/*" if name.startswith("convert-") else f"Transforms/{stem}.*"
        texts = [path.read_text() for path in (ROOT / "test/lit").glob(pattern)]
        return any(re.search(rf"RUN:.* --{name}(?![\w-])", text) for text in texts)

    assert [name for name in names if not is_tested(name)] == []


def test_a_dump_has_every_pass_for_every_target(tilec, tmp_path):
    tilec("compile", ADD, "-o", "add.tmod", "--dump", "new/a b")
    table = (ROOT / "include/tilec/Transforms/Passes.def").read_text()
    usual = re.findall(r'^PASS\(\w+, "(tile-[\w-]+)", On\w+(?: \| ForAll)?,', table, re.M)
    names = [f"{name}.mlir" for name in ["source", *usual, "variants", "convert-tile-to-llvm"]]
    for target in ["sm_90a", "sm_80"]:
        folder = tmp_path / "new/a b" / target
        assert stages(folder) == [*names, "llvm.ll", "code.ptx", "ptxas.log", "code.cubin"]
        assert f".target {target}" in next(folder.glob("*.ptx")).read_text()


def test_every_dump_compiles_on_to_the_same_code(tilec, tmp_path):
    def instructions(name):
        return re.findall(r"^\t[a-z@{].*", (tmp_path / name).read_text(), re.M)

    tilec("compile", ADD, "-o", "add.ptx", "--dump", "stages")
    assert len(instructions("add.ptx")) > 20
    for stage in (tmp_path / "stages/sm_90a").glob("*.mlir"):
        tilec("compile", stage, "-o", "again.ptx")
        assert instructions("again.ptx") == instructions("add.ptx"), stage.name


def test_a_failed_pass_leaves_its_input_and_no_older_dump(tilec, tmp_path):
    tilec("compile", ADD, "-o", "add.ptx", "--dump", "stages")
    (tmp_path / "stages/sm_90a/notes.mlir").write_text("mine")
    pipeline = "cse, canonicalize{max-iterations=2},tile-insert-barriers"
    tilec("compile", ADD, "-o", "add.ptx", "--dump", "stages", "--pipeline", pipeline, status=1)
    names = sorted(os.listdir(tmp_path / "stages/sm_90a"))
    assert names == ["00-source.mlir", "01-cse.mlir", "02-canonicalize.mlir", "notes.mlir"]


def test_a_pipeline_can_skip_a_pass_in_every_tuned_build(tilec, tmp_path, rng):
    tilec("compile", tilec.file(TUNED), "-o", "usual.ptx", "--dump", "usual")
    order = [name.removesuffix(".mlir") for name in stages(tmp_path / "usual/sm_90a")]
    skipped = order.index("tile-overlap")
    flags = ["--pipeline", f"...,{order[skipped - 1]},{order[skipped + 1]}"]
    tilec("compile", "kernel.tile", "-o", "own.ptx", *flags)
    for name, overlaps in [("usual.ptx", True), ("own.ptx", False)]:
        code = (tmp_path / name).read_text()
        assert ".entry product_BN32" in code
        assert ("wgmma.wait_group.sync.aligned 1" in code) == overlaps

    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in [(70, 136), (136, 40)])
    result = tilec.run(SIMULATORS[0], TUNED, *flags, a=a, b=b, c=poisoned((70, 40), "f32"))
    assert_same(result["c"], a.astype(np.float32) @ b.astype(np.float32))


def test_ir_output_stops_after_the_pipeline(tilec, tmp_path):
    tilec("compile", ADD, "-o", "add.mlir", "--pipeline", "tile-simplify,tile-tiling")
    assert 'tile.last_pass = "tile-version"' in (tmp_path / "add.mlir").read_text()


def test_a_pipeline_may_lower_all_the_way(tilec):
    tilec("run", ADD, "N=37", "--device=sim", "--check", "--pipeline=tile-lower,cse")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--pipeline=tile-nothing"], 1, "'tile-nothing' does not refer to a registered pass"),
        (["--pipeline=...,cse"], 1, "one of the usual passes must follow"),
        (["--pipeline=cse{"], 1, "missing closing '}'"),
        (["--pipeline=cse}", "--dump=stages"], 1, "in the pipeline"),
        (["--pipeline=cse", "--device=interpreter"], 2, "other than the interpreter"),
        (["--dump=file/stages"], 1, "cannot make the folder 'file/stages/"),
    ],
)
def test_bad_experiments(tilec, tmp_path, words, status, message):
    (tmp_path / "file").touch()
    assert message in tilec("run", ADD, "N=8", *words, status=status).stderr
