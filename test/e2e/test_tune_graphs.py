"""`tilec tune` on a graph: its own constants, and the kernels that it calls."""

import re

import numpy as np
import pytest
from harness import CPU, GPUS, assert_same
from test_tune import ONE_WARP, SIM, tune

# Every choice of WASTE and of ROUNDS gives the same result, at its own cost.
SOURCE = """
    @kernel(grid=(cdiv(N, 64),))
    def double(x: f32[N], y: f32[N], WASTE: const = tune(9, 0, 4)):
        i = program_id(0) * 64
        t = x[i : i + 64]
        for _ in range(WASTE * N // 64):
            t = maximum(t, x[i : i + 64])
        y[i : i + 64] = 2 * t

    @kernel(grid=(cdiv(N, 64),))
    def add(x: f32[N], y: f32[N]):
        i = program_id(0) * 64
        y[i : i + 64] += x[i : i + 64]

    @kernel(grid=(1,))
    def pick(x: f32[N], y: f32[N], ids: i32[1]):
        y[0] = x[ids[0]]

    @graph
    def g(x: f32[L, N], y: f32[N], first: i32 = 0, ROUNDS: const = tune({rounds})):
        assert ROUNDS > 0
        for layer in range(first, L):
            t = empty((N,))
            double(x[layer], t)
            add(t, y)
        for _ in range(ROUNDS - 1):
            {extra}
        pick(y, empty((N,)), zeros((1,), i32))
"""
HARMLESS = SOURCE.format(rounds="5, 1, 3", extra="add(zeros((N,)), zeros((N,)))")


def calls(tilec, rng, *words, size=128, **scalars):
    x, y = (rng.integers(-9, 9, shape).astype(np.float32) for shape in ((2, size), size))
    flags = "--tuning=kernel.tuning", *ONE_WARP, *words
    got = tilec.run(SIM, HARMLESS, *flags, x=x, y=y, **scalars)
    assert_same(got["y"], y + 2 * x[scalars.get("first", 0) :].sum(0))
    return re.findall(r"(?m)^  call (\w+?)(?:_\d+)?, variant (tuned)?", got.stdout)


def test_a_graph_and_its_fused_kernels(tilec, rng):
    printed = tune(tilec, HARMLESS, "--kernel=g", "L=2", "N=128", *ONE_WARP).stdout
    saved = (tilec.folder / "kernel.tuning").read_text()
    assert re.search(r"kernel g\n[^$]*?sizes L=2 N=128 first=0\n  constant ROUNDS=1\n", saved)
    assert re.search(r"kernel double_add\n[^$]*?\(f32\[N\], f32\[N\]\)[^$]*?WASTE=0\n", saved)
    assert "pick is left out, since no file gives the integers that it reads from 'ids'" in printed

    fused, last, waste = ("double_add", "tuned"), ("pick", ""), [("add", "")] * 4
    assert calls(tilec, rng, "--kernel=g") == [fused, fused, last]
    assert calls(tilec, rng, "--kernel=g", first=1) == [fused, *waste, last]
    assert calls(tilec, rng, "--kernel=g", size=100) == [("double_add", "")] * 2 + [*waste, last]


def test_a_choice_with_another_result_is_rejected(tilec):
    source = SOURCE.format(rounds="2, 1", extra="add(x[0], y)")
    printed = tune(tilec, source, "--kernel=g", "L=1", "N=64", "--trials=2", *ONE_WARP).stdout
    assert re.search(r"ROUNDS=1.*\n?.*wrong result: y\[", printed)
    assert "ROUNDS" not in (tilec.folder / "kernel.tuning").read_text()


@pytest.mark.parametrize("device", [CPU, GPUS[0]], ids=str)
def test_on_a_real_device(tilec, device):
    words = "--kernel=g", "L=2", "N=4096", "--trials=3", *ONE_WARP * (device != CPU)
    tune(tilec, HARMLESS, *words, device=device)
    assert "constant WASTE=0" in (tilec.folder / "kernel.tuning").read_text()
