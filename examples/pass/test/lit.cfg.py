"""lit's settings. ctest passes the plugin's path, and puts tilec on PATH."""
# lit defines config and lit_config.
# ruff: noqa: F821
# mypy: ignore-errors

import os
import shlex
import shutil

import lit.formats

plugin = os.path.abspath(lit_config.params["plugin"])

config.name = "reciprocal"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".tile"]
config.test_exec_root = os.path.join(os.path.dirname(plugin), "test")
config.substitutions += [
    ("%plugin", shlex.quote(plugin)),
    ("FileCheck", "FileCheck" if shutil.which("FileCheck") else "filecheck"),
    *((rf"%{letter}\b", f'"%{letter}"') for letter in "sSt"),  # Paths may hold spaces.
]
