"""lit's settings. The build writes the paths: run `lit build/test/lit[/Folder/test.mlir]`."""
# ruff: noqa: F821

import os

import lit.formats

if not hasattr(config, "tilec_tools"):
    lit_config.fatal("name the tests by their path in the build folder, such as build/test/lit")

config.name = "tilec"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".tile"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.dirname(__file__)
config.substitutions += [("%unchanged", f'bash "{config.test_source_root}/Inputs/unchanged.sh"')]
# The checkout's path may hold spaces.
config.substitutions += [(rf"%{letter}\b", f'"%{letter}"') for letter in "sSt"]

config.environment["PATH"] = os.pathsep.join(
    [config.tilec_tools, config.llvm_tools, config.environment["PATH"]]
)
for name in ["TILEC_CUDA", "CUDA_HOME", "ASAN_OPTIONS", "UBSAN_OPTIONS"]:
    if name in os.environ:
        config.environment[name] = os.environ[name]
