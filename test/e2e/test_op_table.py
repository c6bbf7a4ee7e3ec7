"""An op that lacks a rule fails to build. Each case compiles one file against an edited Ops.def."""

import json
import shlex
import subprocess

import pytest
from harness import BUILD, ROOT

TABLE = "include/tilec/IR/Ops.def"
# The columns of a row, and of a row for arithmetic, with the file that must refuse each.
RULES = {
    "verifyNew": "Dialect/Verify.c",
    "runNew": "Interpreter/Decode.c",
    "inferNew": "Analysis/Facts.c",
    "costOfNew": "Analysis/CodeSize.c",
    "padNew": "Transforms/Padding.c",
    "mergeNew": "Transforms/LayoutClasses.c",
    "scratchForNew": "Analysis/Scratch.c",
    "lowerNew": "Conversion/TileToLLVM.c",
    "emitNewLoops": "Cpu/Lowering/TileToVector.c",
}
ARITHMETIC_RULES = {
    "combineNew": "Analysis/Facts.c",
    "emitNew": "Conversion/Elementwise.c",
    "meaningOfOpNew": "Interpreter/Arithmetic.c",
}


def errors_with(row, file, folder):
    edited = folder / TABLE
    edited.parent.mkdir(parents=True)
    edited.write_text((ROOT / TABLE).read_text().replace("#undef OP\n", f"{row}\n#undef OP\n"))
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    (entry,) = (e for e in commands if e["file"] == str(ROOT / "lib" / file))
    compiler, *flags = shlex.split(entry["command"])
    flags = [flag for flag in flags if flag.startswith(("-I", "-D", "-std", "-isystem", "/"))]
    command = [compiler, f"-I{folder / 'include'}", "-fsyntax-only", *flags]
    result = subprocess.run(command, capture_output=True, text=True)
    assert bool(result.returncode) == ("error" in result.stderr)
    return "".join(line for line in result.stderr.splitlines() if "error" in line)


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_must_exist(tmp_path, rule):
    row = f'OP(OpNew, "tile.new", 0, {", ".join(RULES)})'
    assert rule in errors_with(row, RULES[rule], tmp_path)


@pytest.mark.parametrize("rule", ARITHMETIC_RULES)
def test_a_rule_for_arithmetic_must_exist(tmp_path, rule):
    row = 'ARITH(OpNew, "math.new", 0, combineNew, costsOne, emitNew)'
    assert rule in errors_with(row, ARITHMETIC_RULES[rule], tmp_path)


@pytest.mark.parametrize("columns", [8, 9])
def test_a_row_must_have_every_column(tmp_path, columns):
    row = f'OP(OpNew, "tile.new", 0{", NOT_ON_CPU" * columns})'
    assert bool(errors_with(row, RULES["emitNewLoops"], tmp_path)) == (columns < len(RULES))


def test_an_op_of_the_dialect_must_have_a_row(tmp_path):
    table = tmp_path / "Ops.def"
    table.write_text((ROOT / TABLE).read_text().replace('"tile.swap"', '"tile.other"'))
    paths = [f"-DTABLE={table}", f"-DOPS={BUILD}/lib/Bindings/op-decls.inc"]
    command = ["cmake", *paths, "-P", ROOT / "lib/Bindings/CheckOps.cmake"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode and "tile.swap has no row" in result.stderr
