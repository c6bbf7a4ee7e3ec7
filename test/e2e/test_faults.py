"""Kinds of fault that users of tile compilers have met, each with the right result."""

import re
import subprocess

import numpy as np
import pytest
from harness import (
    BUILD,
    COMPILED,
    EXAMPLES,
    GPUS,
    assert_same,
    poisoned,
)


def small_integers(rng, shape, dtype=np.float16):
    return rng.integers(-2, 3, shape).astype(dtype)


@pytest.mark.parametrize("device", GPUS, ids=str)
def test_a_view_of_more_than_2_to_the_31_elements_is_filled(tilec, device):
    source = """
        @kernel(grid=(cdiv(N, 4096),))
        def fill(x: u8[N]):
            i = program_id(0) * 4096
            x[i : i + 4096] = ((i + arange(0, 4096)) % 251 + 1).to(u8)
    """
    n = 2**31 + 1000
    tilec("run", tilec.file(source), *device.flags, f"N={n}", "--save=x=x.npy")
    x = np.load(tilec.folder / "x.npy", mmap_mode="r")
    for start in (0, 2**30, n - 10000):
        assert_same(x[start : start + 10000], np.arange(start, start + 10000) % 251 + 1)


@pytest.mark.parametrize("device", GPUS, ids=str)
def test_row_times_stride_overflows_32_bits(run):
    source = """
        @kernel(grid=(M,))
        def fill(x: u8[M, N]):
            x[program_id(0), 0:64] = (program_id(0) * 64 + arange(0, 64)).to(u8)
    """
    x = run(source, f"--pad=x={2**30}", x=poisoned((3, 64), "u8"))["x"]
    assert_same(x, np.arange(192).reshape(3, 64))


@pytest.mark.parametrize("stages", [1, 2, 3, 4])
def test_a_stored_tile_is_read_back_in_order(run, rng, stages):
    source = f"""
        @kernel(grid=(1,), stages={stages})
        def order(x: f16[M, 64], w: f16[64, 64], spare: f16[64, 64], out: f32[64, 64]):
            acc = zeros((64, 64), f32)
            for m in range(0, M, 64):
                spare[0:64, 0:64] = x[m : m + 64, 0:64]
                acc += spare[0:64, 0:64].T @ w[0:64, 0:64]
            out[0:64, 0:64] = acc
    """
    x, w = small_integers(rng, (384, 64)), small_integers(rng, (64, 64))
    out = run(source, x=x, w=w, spare=poisoned((64, 64), "f16"), out=poisoned((64, 64), "f32"))
    assert_same(out["out"], x.astype(float).reshape(6, 64, 64).sum(axis=0).T @ w.astype(float))


@pytest.mark.parametrize("warps", [1, 2, 4, 8])
def test_chained_dots(run, rng, warps):
    source = f"""
        @kernel(grid=(1,), warps={warps})
        def chain(q: f16[64, 64], k: f16[64, 64], v: f16[64, 64], out: f32[64, 64]):
            out[0:64, 0:64] = (q[0:64, 0:64] @ k[0:64, 0:64].T).to(f16) @ v[0:64, 0:64]
    """
    q, k, v = small_integers(rng, (3, 64, 64))
    out = run(source, q=q, k=k, v=v, out=poisoned((64, 64), "f32"))["out"]
    assert_same(out, q.astype(float) @ k.astype(float).T @ v.astype(float))


@pytest.mark.parametrize("width", [24, 80, 96])
def test_sums_drop_no_element(run, width):
    source = """
        @kernel(grid=(1,))
        def total(x: f32[M, N], out: f32[3, M], W: const):
            out[0, 0:8] = sum(x[0:8, 0:128], 1)
            out[1, 0:8] = sum(x[0:8, 0:W], 1)
            out[2, 0:8] = sum(x[0:8, :], 1)
    """
    x, out = np.ones((5, width), np.float32), poisoned((3, 5), "f32")
    assert_same(run(source, defines={"W": width}, x=x, out=out)["out"], np.full((3, 5), width))


@pytest.mark.parametrize("start", [8, 13])
def test_a_tail_is_copied_and_no_more(run, rng, start):
    source = """
        @kernel(grid=(1,))
        def copy(x: f16[N], y: f16[N]):
            y[0:64] = x[0:64]
    """
    x = rng.standard_normal(37).astype(np.float16)
    # The command itself checks the markers round a view that it has placed.
    flags = [f"--offset=x={start}", f"--offset=y={start}"]
    assert_same(run(source, *flags, x=x, y=poisoned(37, "f16"))["y"], x)


@pytest.mark.parametrize("pad", [6, 0], ids=["aligned", "unaligned"])
def test_the_padding_value_is_used(run, rng, pad):
    # The loop and the dot tempt the compiler to use TMA, which pads with zeros.
    source = """
        @kernel(grid=(1,))
        def largest(x: f16[M, N], w: f16[64, 64], top: f32[64], product: f32[64, 64]):
            best = full((64,), -inf, f32)
            acc = zeros((64, 64), f32)
            for m in range(0, M, 64):
                best = maximum(best, max(load(x[m : m + 64, 0:64], other=-inf), 1).to(f32))
                acc += load(x[m : m + 64, 0:64], other=-1) @ w[0:64, 0:64]
            top[0:64] = best
            product[0:64, 0:64] = acc
    """
    x, w = rng.integers(-99, -2, (128, 50)).astype(np.float16), small_integers(rng, (64, 64))
    outputs = {"top": poisoned(64, "f32"), "product": poisoned((64, 64), "f32")}
    out = run(source, f"--pad=x={pad}", x=x, w=w, **outputs)
    padded = np.pad(x.astype(float), [(0, 0), (0, 14)], constant_values=-1)
    assert_same(out["top"], x.reshape(2, 64, 50).max(axis=(0, 2)))
    assert_same(out["product"], padded.reshape(2, 64, 64).sum(axis=0) @ w.astype(float))


def test_division_truncates_whether_folded_or_not(run):
    source = """
        @kernel(grid=(1,))
        def divide(a: i32, b: i32, x: i32[4], y: i32[4], out: i32[6, 4]):
            out[0, 0:4] = -7 // 2
            out[1, 0:4] = -7 % 2
            out[2, 0:4] = a // b
            out[3, 0:4] = a % b
            out[4, 0:4] = x[0:4] // y[0:4]
            out[5, 0:4] = x[0:4] % 2
    """
    x, y = np.full(4, -7, np.int32), np.full(4, 2, np.int32)
    out = run(source, a=-7, b=2, x=x, y=y, out=poisoned((6, 4), "i32"))["out"]
    assert out.tolist() == [[-3] * 4, [-1] * 4] * 3


@pytest.mark.parametrize("n", [0, 1, 2, 16])
def test_no_integer_argument_is_special(run, n):
    source = """
        @kernel(grid=(1,))
        def widen(n: i32, out: i64[1]):
            out[0] = n.to(i64) << 40
    """
    assert run(source, n=n, out=poisoned(1, "i64"))["out"].tolist() == [n << 40]


@pytest.mark.parametrize(
    ("tile", "sizes"),
    [
        ((64, 8, 64), (64, 8, 64)),
        ((64, 64, 1), (64, 64, 1)),
        ((1, 64, 64), (1, 64, 64)),
        ((64, 128, 64), (64, 96, 64)),
        ((128, 16, 256), (128, 16, 192)),
        ((64, 96, 64), (64, 96, 64)),
        ((128, 16, 192), (128, 16, 192)),
    ],
    ids=["thin", "matrix-vector", "vector-matrix", "in-128", "in-256", "head-96", "128x192"],
)
def test_matmuls_of_unusual_shapes(run, rng, tile, sizes):
    source = """
        @kernel(grid=(1,))
        def product(a: f16[M, K], b: f16[K, N], c: f32[M, N]):
            c[0:{0}, 0:{2}] = a[0:{0}, 0:{1}] @ b[0:{1}, 0:{2}]
    """.format(*tile)
    m, k, n = sizes
    a, b = small_integers(rng, (m, k)), small_integers(rng, (k, n))
    c = run(source, a=a, b=b, c=poisoned((m, n), "f32"))["c"]
    assert_same(c, a.astype(float) @ b.astype(float))


@pytest.mark.parametrize("device", COMPILED, ids=str)
def test_one_build_serves_every_alignment(run, rng):
    source = """
        @kernel(grid=(M,))
        def double(x: f16[M, N], y: f16[M, N]):
            y[program_id(0), 0:4096] = 2 * x[program_id(0), 0:4096]
    """
    variants = []
    for n, offset in [(4096, 0), (4096, 1), (4095, 0)]:
        x = rng.standard_normal((3, n)).astype(np.float16)
        flags = [f"--offset=x={offset}", f"--offset=y={offset}"]
        result = run(source, *flags, x=x, y=poisoned((3, n), "f16"))
        assert_same(result["y"], 2 * x)
        variants.append(result.variant)
    assert variants[0] not in variants[1:]


def test_70000_programs_on_the_second_axis(run):
    source = """
        @kernel(grid=(1, N))
        def number(out: i32[N]):
            out[program_id(1)] = program_id(1) + num_programs(1)
    """
    assert_same(run(source, out=poisoned(70000, "i32"))["out"], np.arange(70000) + 70000)


def test_a_size_of_zero_does_nothing(run):
    assert run(EXAMPLES / "add.tile", N=0, save=["out"])["out"].shape == (0,)


def test_a_huge_row_becomes_a_loop(run, rng):
    source = """
        @kernel(grid=(1,), warps=4)
        def huge(x: f32[N], y: f32[N]):
            y[0:262144] = -x[0:262144]
    """
    x = rng.standard_normal(262000, np.float32)
    assert_same(run(source, x=x, y=poisoned(262000, "f32"))["y"], -x)


def test_a_huge_tile_is_refused_by_its_line(tilec):
    source = """
        @kernel(grid=(1,), warps=4)
        def huge(x: f32[M, N], y: f32[M, N]):
            y[0:512, 0:512] = exp(x[0:512, 0:512])
    """
    error = tilec("compile", tilec.file(source), "-o", "out.cubin", status=1).stderr
    assert re.match(r"kernel.tile:3:\d+: error: .*512x512", error)


@pytest.mark.parametrize(
    "line",
    ["t = t * t + j", "t = sin(t)", "t += x[0:128, j : j + 128].to(f16) @ x[0:128, 0:128].to(f16)"],
    ids=["arithmetic", "library", "products"],
)
def test_code_that_would_take_minutes_is_refused_by_its_line(tilec, line):
    source = f"""
        @kernel(grid=(1,), warps=1)
        def long(x: f32[M, N], y: f32[M, N]):
            t = x[0:128, 0:128]
            for j in static_range(2000):
                {line}
            y[0:128, 0:128] = t
    """
    error = tilec("compile", tilec.file(source), "-o", "out.cubin", status=1).stderr
    assert re.match(r"kernel.tile:5:\d+: error: .*limit of 65536 here; unroll less", error)


def operands_in_shared_memory(byte_counts):
    """A kernel that keeps operands of these sizes in shared memory, all at once, and no more."""
    depths = [count // 16 // 4 for count in byte_counts]
    lines = [
        f"    a{i}, b{i} = a[{i}, 0:8, 0:{k}], b[{i}, 0:{k}, 0:8]" for i, k in enumerate(depths)
    ]
    lines += ["    acc = zeros((8, 8), f32)", "    for _ in range(n):"]
    lines += [f"        acc = dot(a{i}, b{i}, acc)" for i in range(len(depths))]
    header = "def sums(a: f32[P, 8, K], b: f32[P, K, 8], c: f32[8, 8], n: i32):"
    return "\n".join(
        ["@kernel(grid=(1,), warps=8)", header, *lines, "    c[0:8, 0:8] = acc\n"]
    ), depths


def powers_of_two(total):
    return [65536] * (total >> 16) + [1 << bit for bit in range(15, -1, -1) if total >> bit & 1]


SHARED_LIMITS = {
    **dict.fromkeys(["sm_90a", "sm_100"], 232448),
    **dict.fromkeys(["sm_80", "sm_87"], 166912),
    **dict.fromkeys(["sm_86", "sm_89", "sm_120"], 101376),
}


@pytest.mark.parametrize("device", COMPILED, ids=str)
@pytest.mark.parametrize("total", [48 * 1024 - 1024, 48 * 1024, 48 * 1024 + 1024, "most"])
def test_shared_memory_round_48_kb_and_at_the_maximum(tilec, run, rng, device, total):
    total = SHARED_LIMITS[device.target] if total == "most" else total
    source, depths = operands_in_shared_memory(powers_of_two(total))
    flags = ["--switch=general=0"]
    tilec("compile", tilec.file(source), *flags, f"--target={device.target}", "-o", "out.cubin")
    assert f"\nshared {total}\n".encode() in (tilec.folder / "out.cubin").read_bytes()

    a = small_integers(rng, (len(depths), 8, depths[0]), np.float32)
    b = small_integers(rng, (len(depths), depths[0], 8), np.float32)
    c = run(source, *flags, a=a, b=b, n=2, c=poisoned((8, 8), "f32"))["c"]
    assert_same(c, 2 * sum(a[i, :, :k] @ b[i, :k] for i, k in enumerate(depths)))


@pytest.mark.parametrize("target", SHARED_LIMITS)
def test_more_shared_memory_than_the_maximum_names_the_tiles(tilec, target):
    source, _ = operands_in_shared_memory(powers_of_two(SHARED_LIMITS[target] + 1024))
    words = ["compile", tilec.file(source), f"--target={target}", "-o", "out.ptx"]
    error = tilec(*words, status=1).stderr
    assert f"{target} has {SHARED_LIMITS[target]}" in error
    assert "line 3 takes 32768 bytes for a tile of 8x1024 elements" in error


def test_an_op_that_the_target_lacks_is_explained(tilec):
    # Every op of the language runs on both targets, so it takes IR made for the other.
    tilec("compile", EXAMPLES / "gemm.tile", "--switch=multicast=0", "-o", "gemm.mlir")
    passes = "simplify tiling layout promote-shared schedule allocate-shared insert-barriers"
    command = [BUILD / "bin" / "tilec-opt", "gemm.mlir", "--mlir-print-debuginfo"]
    command += [f"--tile-{name}" for name in passes.split()]
    text = subprocess.check_output(command, cwd=tilec.folder, text=True)
    path = tilec.file(text.replace('"sm_90a"', '"sm_80"'), "edited.mlir")
    error = tilec("compile", path, "-o", "out.ptx", status=1).stderr
    assert re.search(
        r"gemm.tile:7:\d+: error: sm_80 lacks .* run the passes for this target", error
    )


def test_an_unknown_target_lists_the_known_ones(tilec):
    words = ["compile", EXAMPLES / "add.tile", "--target", "sm_13", "-o", "out.ptx"]
    error = tilec(*words, status=1).stderr
    assert all(word in error for word in ["sm_13", "sm_90a", "sm_80"])


def test_a_missing_ptxas_is_explained(tilec):
    environment = {"TILEC_CUDA": str(tilec.folder)}
    words = ["compile", EXAMPLES / "add.tile", "-o", "out.cubin"]
    error = tilec(*words, status=1, env=environment).stderr
    assert "ptxas" in error and "TILEC_CUDA" in error
    assert not (tilec.folder / "out.cubin").exists()
