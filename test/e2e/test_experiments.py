"""Custom pipelines, dumps of every stage, and the tutorial on writing a pass."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from harness import BUILD, EXAMPLES, ROOT, SIMULATORS, assert_same, poisoned
from manual import samples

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


def test_a_dump_has_every_pass_for_every_target(tilec, tmp_path):
    tilec("compile", ADD, "-o", "add.tmod", "--dump", "new/a b")
    table = (ROOT / "include/tilec/Transforms/Passes.def").read_text()
    usual = re.findall(r'^PASS\(\w+, "(tile-[\w-]+)", On\w+,', table, re.M)
    names = [f"{name}.mlir" for name in ["source", *usual, "variants", "convert-tile-to-llvm"]]
    for target in ["sm_90a", "sm_80"]:
        folder = tmp_path / "new/a b" / target
        assert stages(folder) == [*names, "llvm.ll", "code.ptx", "ptxas.log", "code.cubin"]
        assert f".target {target}" in next(folder.glob("*.ptx")).read_text()


def test_every_dumped_stage_compiles_on_to_the_same_code(tilec, tmp_path):
    def instructions(name):
        return re.findall(r"^\t[a-z@{].*", (tmp_path / name).read_text(), re.M)

    tilec("compile", ADD, "-o", "add.ptx", "--dump", "stages")
    assert len(instructions("add.ptx")) > 20
    for stage in (tmp_path / "stages/sm_90a").glob("*.mlir"):
        tilec("compile", stage, "-o", "again.ptx")
        assert instructions("again.ptx") == instructions("add.ptx"), stage.name


def test_a_failed_pass_leaves_its_input_and_no_older_stage(tilec, tmp_path):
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
    assert 'tile.last_pass = "tile-tiling"' in (tmp_path / "add.mlir").read_text()


def test_a_pipeline_may_lower_all_the_way(tilec):
    tilec("run", ADD, "N=37", "--device=sim", "--check", "--pipeline=tile-lower,cse")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--pipeline=tile-nothing"], 1, "'tile-nothing' does not refer to a registered pass"),
        (["--pipeline=...,cse"], 1, "one of the usual passes must follow"),
        (["--pipeline=cse{"], 1, "missing closing '}'"),
        (["--pipeline=cse}", "--dump=stages"], 1, "in the pipeline"),
        (["--pipeline=cse", "--device=cpu"], 2, "--device sim"),
        (["--dump=file/stages"], 1, "cannot make the folder 'file/stages/"),
    ],
)
def test_bad_experiments(tilec, tmp_path, words, status, message):
    (tmp_path / "file").touch()
    assert message in tilec("run", ADD, "N=8", *words, status=status).stderr


def imitate_build(checkout):
    """A scripts/build that compiles the new pass and the table, and reuses all else from BUILD."""

    def last_command(target):
        listing = ["ninja", "-C", BUILD, "-t", "commands", "-s", target]
        words = shlex.split(subprocess.check_output(listing, text=True))
        return [word for word in words if word not in (":", "&&")]

    compiler = last_command("lib/Pipeline/CMakeFiles/TilecPipeline.dir/Registry.c.o")
    compiler = compiler[: compiler.index("-MD")]
    compiler.insert(
        next(i for i, x in enumerate(compiler) if x[:2] == "-I"), f"-I{checkout}/include"
    )
    sources = [ROOT / "lib/Pipeline/Registry.c", checkout / "lib/Transforms/Reciprocal.c"]
    objects = [checkout / f"{source.stem}.o" for source in sources]
    commands = [[*compiler, "-c", x, "-o", checkout / f"{x.stem}.o"] for x in sources]
    for tool in ["tilec", "tilec-opt"]:
        link = last_command(f"bin/{tool}")
        output = link.index("-o")
        commands.append([*link[:output], *objects, "-o", checkout / "new", *link[output + 2 :]])
        commands.append(["mv", checkout / "new", checkout / "build/bin" / tool])
    lines = [shlex.join(map(str, command)) for command in [["cd", BUILD], *commands]]
    (checkout / "scripts/build").write_text("\n".join(["#!/bin/sh -e", *lines, ""]))
    (checkout / "scripts/build").chmod(0o755)


def test_the_tutorial(tmp_path):
    for folder in ["build/bin", "build/test/lit", "scripts", "lib/Transforms"]:
        (tmp_path / folder).mkdir(parents=True)
    for folder in ["include", "test/lit"]:
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "build/cuda").symlink_to(BUILD / "cuda")
    (tmp_path / "build/bin/tilec").symlink_to(BUILD / "bin/tilec")
    site = (BUILD / "test/lit/lit.site.cfg.py").read_text()
    site = re.sub(
        f"({re.escape(str(BUILD))})|{re.escape(str(ROOT))}",
        lambda match: str(tmp_path) + "/build" * bool(match[1]),
        site,
    )
    (tmp_path / "build/test/lit/lit.site.cfg.py").write_text(site)
    imitate_build(tmp_path)

    script = []
    for sample in samples(ROOT / "docs/writing-a-pass.md"):
        if sample.language == "sh":
            script.append(sample.text)
            continue
        path = tmp_path / re.findall(r"`(\S+/\S+)`", sample.lead)[-1]
        old = path.read_text() if path.exists() else "PASS("
        new = re.sub("^(?=PASS)", sample.text, old, count=1, flags=re.M)
        path.write_text(new if path.exists() else sample.text)
    command = ["bash", "-exo", "pipefail", "-c", "".join(script)]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr

    assert re.search(r"Passed: 1\b", result.stdout)
    assert re.search(r"check y: error [1-9].*: ok", result.stdout)
    assert result.stdout.count("\ntime: ") == 2
    fmas = dict(re.findall(r"(before|after).txt: +(\d+) fma", result.stdout))
    assert int(fmas.get("after", 0)) < int(fmas["before"]) / 2
