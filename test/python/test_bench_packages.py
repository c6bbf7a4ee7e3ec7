"""bench.packages, with programs of its own on Triton's interpreter."""

import math
import time
from types import SimpleNamespace

import pytest
import triton.language as tl
from triton.runtime.autotuner import Autotuner
from triton.runtime.interpreter import InterpretedFunction

import tilec

torch = pytest.importorskip("torch", reason="no PyTorch; TILEC_PYTORCH=1 installs it")

from bench.packages import steps  # noqa: E402
from bench.packages.measure import Compared, Task, evenly, measure  # noqa: E402
from bench.packages.programs import PROGRAMS  # noqa: E402
from bench.packages.report import rows_of, summary  # noqa: E402


def bump(x):
    tl.store(x, tl.load(x) + 1)


def test_a_program_that_raises_keeps_the_kernels_that_it_ran(monkeypatch):
    def program(tokens):
        InterpretedFunction(bump)[(1,)](torch.zeros(tokens, device="cpu"))
        raise ValueError("no backward")

    monkeypatch.setitem(PROGRAMS, "own/bump", program)
    monkeypatch.setattr(Autotuner, "prune_configs", Autotuner.prune_configs)
    rows = rows_of(measure(Task("own/bump", 64, 0, {}, 0, time.time() + 600), lambda _: None))
    assert [row["outcome"] for row in rows] == ["stopped", "agrees"]
    assert "ValueError: no backward" in summary(rows)


def test_the_mean_is_of_distinct_kernels_that_agree_and_are_long_enough():
    def result(program, name, outcome, triton_us, tilec_us):
        times = {"triton_seconds": triton_us / 1e6, "tilec_seconds": tilec_us / 1e6}
        kernel = tilec.ComparedKernel(name, name, "", (1,), outcome=outcome, **times)
        return Compared(program, kernel=kernel)

    results = [
        result("a/x", "shared", "agrees", 20, 40),
        result("a/y", "shared", "agrees", 20, 40),
        result("a/y", "fast", "agrees", 80, 10),
        result("a/y", "short", "agrees", 3, 300),
        result("a/y", "wrong", "differs", 900, 1),
    ]
    assert "all: 5 kernels, 1 problems; 2 count: geometric mean 2.000" in summary(rows_of(results))


def test_configs_are_spaced_evenly():
    assert [evenly(list(range(6)), most) for most in (1, 2)] == [[3], [1, 4]]
    assert evenly([7, 8], 0) == evenly([7, 8], 5) == [7, 8]


@pytest.mark.parametrize(("gradient", "agrees"), [(1.001, True), (1.1, False), (math.nan, False)])
def test_a_step_is_timed_under_both_compilers_and_its_gradients_compared(gradient, agrees):
    step = SimpleNamespace(
        run=lambda compiler: None,
        results=lambda compiler: torch.tensor([[7], [gradient if compiler == "tilec" else 1.0]]),
        seconds={"Triton": 0.003, "tilec": 0.002}.get,
    )
    text, found = steps.cells(steps.compare(step, 3))
    assert text.startswith("3.00 | 2.00 | 1.50 | ") and found == agrees
