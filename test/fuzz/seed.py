"""Writes a fuzzer's first inputs. usage: seed.py NAME TILEC FOLDER"""

import ast
import itertools
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]


def guess_entry(parameter, source):
    if parameter.annotation:
        return "32"
    return "*fp32:16" if re.search(rf"(load|store|= )\(?{parameter.arg} \+", source) else "i32"


def seed_source(tilec, folder):
    for path in [*ROOT.glob("examples/**/*.tile"), *ROOT.glob("test/**/*.tile")]:
        shutil.copy(path, folder / f"{path.parent.name}-{path.name}")
    for path in ROOT.glob("test/triton/**/*.py"):
        text = path.read_text()
        imports = "import math, triton, triton.language as tl\n"
        for function in ast.parse(text).body:
            if isinstance(function, ast.FunctionDef) and "jit" in ast.unparse(function):
                source = ast.unparse(function)
                entries = ", ".join(guess_entry(p, source) for p in function.args.args)
                seed = f"#py {function.name} {entries}\n{imports}{source}\n"
                (folder / f"{path.stem}-{function.name}.py").write_text(seed)


def seed_npy(tilec, folder):
    types = ["?", "i1", ">i4", "<u8", ">f2", "<f4", ">f8", "g", "<c8"]
    shapes = [(), (3,), (2, 0), (2, 3, 2)]
    for i, (dtype, shape) in enumerate(itertools.product(types, shapes)):
        array = np.ones(shape, dtype, order="CF"[i % 2])
        with open(folder / f"{i}.npy", "wb") as file:
            np.lib.format.write_array(file, array, version=(1 + i % 3, 0))


def seed_module(tilec, folder):
    for output in ["add.tmod", "add.cubin", "gemm.cubin", "rmsnorm.cubin"]:
        path = folder / output
        source = ROOT / "examples" / f"{path.stem}.tile"
        subprocess.run([tilec, "compile", source, "-o", path], check=True)
        description = re.search(rb"tilec-launch [^\0]*", path.read_bytes())[0]
        path.with_suffix(".txt").write_bytes(description)
        if path.stem != "add":
            path.unlink()  # Machine code is never read, so more of it only slows the fuzzer.


if __name__ == "__main__":
    name, tilec, folder = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    {"source": seed_source, "npy": seed_npy, "module": seed_module}[name](tilec, Path(folder))
