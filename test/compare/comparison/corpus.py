"""The kernels to compare: the examples, the Triton suite and random ones."""

import importlib
import inspect
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .snapshot import Job

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


def files(paths: Iterable[Path], group: str) -> Iterator[Job]:
    for path in paths:
        name = path.relative_to(EXAMPLES) if path.is_relative_to(EXAMPLES) else path.name
        yield Job(f"{group}/{name}", path.name, {path.name: path.read_text()}, ())


def examples() -> Iterator[Job]:
    return files(sorted(EXAMPLES.rglob("*.tile")), "examples")


def random_kernels(count: int) -> Iterator[Job]:
    generate = importlib.import_module("generator").generate
    choices = importlib.import_module("generator.choices").Choices
    for seed in range(count):
        case = generate(choices(seed))
        flags = (*case.defines, *(f"--switch={switch}" for switch in case.switches))
        yield Job(f"random/{seed}", "test.tile", {"test.tile": case.source}, flags)


def _signature_entry(value: Any, is_constant: bool) -> str:
    """An argument, specialised as a launch from Python would."""
    from triton.runtime.jit import mangle_type

    if callable(value):
        return str(value.__name__)
    if hasattr(value, "primitive_bitwidth"):
        return f"tl.{value.codegen_name()}"
    if is_constant or value is None or value == 1 and type(value) is int:
        return repr(value)
    is_aligned = hasattr(value, "data_ptr") or type(value) is int and value % 16 == 0
    return str(mangle_type(value)) + ":16" * is_aligned


def triton_suite() -> Iterator[Job]:
    """Each launch of each case at its large size, under the first configuration."""
    folder = Path(importlib.import_module("suite.kernels").__path__[0])
    sources = {path.name: path.read_text() for path in sorted(folder.glob("[a-z]*.py"))}
    maker = importlib.import_module("suite.tensors").EmptyMaker
    for name, case in importlib.import_module("suite.cases").CASES.items():
        jobs = {}
        for launch in case.programs(maker(), "large")[0]:
            function, path = launch.kernel.fn, Path(inspect.getfile(launch.kernel.fn))
            pairs = zip(launch.arguments().values(), launch.kernel.params, strict=True)
            signature = ", ".join(_signature_entry(v, param.is_constexpr) for v, param in pairs)
            flags = [f"--kernel={function.__name__}", f"--signature={signature}"]
            for hint in ("num_warps", "num_stages"):
                if hint in launch.keywords:
                    flags.append(f"--{hint.replace('_', '-')}={launch.keywords[hint]}")
            jobs[tuple(flags)] = path
        for i, (words, path) in enumerate(jobs.items()):
            yield Job(f"triton/{name}.{i}", path.name, sources, words)
