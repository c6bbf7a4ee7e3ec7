"""A long graph, or a long file, must not mean more kernels to compile than it needs."""

import re

import numpy as np
import pytest
from harness import INTERPRETER, SIMULATORS, assert_same

KERNELS = """
@kernel(grid=(cdiv(M, 64), cdiv(N, BN)))
def linear(x: f16[M, K], w: f16[N, K], y: f16[M, N], BN: const = tune(128, 32)):
    m, n, acc = program_id(0) * 64, program_id(1) * BN, zeros((64, BN))
    for k in range(0, K, 32):
        acc += x[m : m + 64, k : k + 32] @ w[n : n + BN, k : k + 32].T
    y[m : m + 64, n : n + BN] = acc

@kernel(grid=(M, cdiv(N, 128)))
def clip(x: f16[M, N], y: f16[M, N], S: const = 2):
    i, n = program_id(0), program_id(1) * 128
    y[i, n : n + 128] = minimum(maximum(x[i, n : n + 128], -S), S)
"""
LAYERS = f"""{KERNELS}
@graph
def g(x: f16[M, K], w: f16[L, K, K], LAYERS: const, BOUNDS: const = 1):
    for layer in range(LAYERS):
        t, u = empty_like(x), empty_like(x)
        clip(x, t, S=3)
        linear(t, w[layer], u)
        clip(u, x, S=2 + layer % BOUNDS)
"""


def kernels_after_fusion(tilec, source, *flags):
    tilec(
        "compile", tilec.file(source), "--kernel=g", *flags, "--pipeline=tile-fuse", "-o", "g.mlir"
    )
    return re.findall(r"func\.func @(\w+)", (tilec.folder / "g.mlir").read_text())


def test_identical_layers_share_their_kernels(tilec):
    one = kernels_after_fusion(tilec, LAYERS, "-DLAYERS=3")
    assert any(name.startswith("linear_clip") for name in one)
    assert len(kernels_after_fusion(tilec, LAYERS, "-DLAYERS=32")) == len(one)


@pytest.mark.parametrize("bounds", [1, 2], ids=["identical", "two kinds"])
def test_each_layer_keeps_its_own_memory_and_constants(tilec, rng, bounds):
    x = rng.integers(-3, 4, (9, 40)).astype(np.float16)
    w = rng.integers(-1, 2, (5, 40, 40)).astype(np.float16)
    defines = {"LAYERS": len(w), "BOUNDS": bounds}
    got = tilec.run(SIMULATORS[0], LAYERS, "--kernel=g", defines=defines, x=x, w=w)
    for layer, weights in enumerate(w):
        bound = 2 + layer % bounds
        x = np.clip(np.clip(x, -3, 3) @ weights.T, -bound, bound)
    assert_same(got["x"], x)
    # A shared kernel still has its choices.
    assert len(re.findall(r"call linear_clip\w+, variant BN32", got.stdout)) == len(w)


def test_a_kernel_that_only_overlap_needs_has_few_variants(tilec):
    source = f"""{KERNELS}
@graph
def g(x: f16[M, 64], w: f16[128, 64], y: f16[M, 128]):
    linear(x, w, y)
    clip(y, y)
"""
    tilec("compile", tilec.file(source), "--kernel=g", "-o", "g.ptx")
    entries = re.findall(r"\.entry (\w+)", (tilec.folder / "g.ptx").read_text())
    for kernel, has_all in ("linear_clip_1", True), ("linear_1", False):
        assert f"{kernel}_aligned" in entries and f"{kernel}_general" in entries
        assert (f"{kernel}_BN32_aligned" in entries) == has_all


def test_thousands_of_calls_on_slices(tilec, rng):
    source = f"""{KERNELS}
@graph
def g(x: f16[M, N], y: f16[M, N]):
    for i in range(3000):
        clip(x[i : i + 1], y[2999 - i : 3000 - i])
"""
    assert len(kernels_after_fusion(tilec, source)) == 1
    x = rng.integers(-3, 4, (3000, 3)).astype(np.float16)
    got = tilec.run(INTERPRETER, source, "--kernel=g", x=x, y=np.full_like(x, np.nan))
    assert_same(got["y"], np.clip(x[::-1], -2, 2))


def test_too_many_kernels_are_refused_before_any_pass(tilec):
    def compile_kernels(count, status):
        source = "".join(f"@kernel(grid=1)\ndef k{i}(): pass\n" for i in range(count))
        flags = "--pipeline=tile-fuse", "-o", "k.mlir"
        return tilec("compile", tilec.file(source), *flags, status=status).stderr

    assert not compile_kernels(4096, status=0)
    error = compile_kernels(4097, status=1)
    assert error.startswith("kernel.tile:8194:5: error: a module has at most 4096 kernels")


@pytest.mark.parametrize(
    ("start", "end", "most", "message"),
    [
        ('tile.temporary f32 "1" : !tile.ptr<f32>', "", 512, "at most 512 temporaries"),
        ('tile.if "1" {', "}", 64, "branches and loops nest at most 64 deep"),
    ],
    ids=["temporaries", "branches"],
)
def test_the_ir_of_a_graph_keeps_to_the_limits_of_the_runtime(tilec, start, end, most, message):
    def compile_graph(count, status):
        body = f"{start}\n" * count + end * count
        source = f"tile.graph #tile.interface<g [] asserts []> {{\n{body}}}"
        return tilec("compile", tilec.file(source, "g.mlir"), "-o", "h.mlir", status=status).stderr

    assert not compile_graph(most, status=0)
    assert message in compile_graph(most + 1, status=1)
