"""The wheel, made by pip from the build's own libraries, and used away from the checkout."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np

import tilec

ROOT = Path(__file__).parents[2]
PROGRAM = """
import sys
sys.path[:0] = sys.argv[1:]
import tilec
assert "numpy" not in sys.modules and tilec.__file__.startswith(sys.argv[1])
import numpy as np
source = "@kernel(grid=(1,))\\ndef double(x: i32[4]):\\n    x[0:4] = x[0:4] * 2\\n"
x = np.arange(4, dtype=np.int32)
for device in ("interpreter", "sim"):
    tilec.load_source(source, device=device).double(x)
print(*x, tilec._native.library_folder())
"""


def pip(*words):
    done = subprocess.run([sys.executable, "-m", "pip", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_wheel_works_outside_the_checkout(tmp_path):
    libraries = f"--config-settings=cmake.define.TILEC_LIBRARIES={tilec._native.library_folder()}"
    pip("wheel", "--no-index", "--no-build-isolation", libraries, "-w", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("tilec-*-py3-none-linux_*.whl")
    site = tmp_path / "site"
    pip("install", "--no-index", "--target", site, wheel)
    assert (site / "tilec/py.typed").exists()
    assert sum(path.stat().st_size for path in site.rglob("*")) < 100e6
    command = [sys.executable, "-IS", "-c", PROGRAM, site, Path(np.__file__).parents[1]]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert output == f"0 4 8 12 {site}/tilec/lib\n"

    command = [sys.executable, site / "bin/tilec", "run", ROOT / "examples/add.tile", "N=100"]
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
    assert "ok" in subprocess.check_output([*command, "--device=sim", "--check"], **options)
    assert subprocess.run([*command, "--wrong"], capture_output=True, **options).returncode == 2


def test_the_versions_agree():
    library = tilec._native.compiler().tilecCompilerVersion().decode()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert library == project["version"] == tilec.__version__
