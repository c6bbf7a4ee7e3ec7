"""Packed integers become floats bit for bit, and feed matmuls from registers."""

import re

import numpy as np
import pytest
from harness import COMPILED, DTYPES, assert_same, poisoned

# What is computed from words `a` and `b`, and the same on Python's integers.
FIELDS = {
    "u8": {
        "join(a & 15, a >> 4)": lambda a, b: (a & 15, a >> 4),
        "join(a >> 6, a >> 1 & 3)": lambda a, b: (a >> 6, a >> 1 & 3),
        "join(a >> 1, b & 1)": lambda a, b: (a >> 1, b & 1),
        "join((a & 15) - 8, (a >> 4) + 245)": lambda a, b: (
            ((a & 15) - 8) % 256,
            ((a >> 4) + 245) % 256,
        ),
    },
    "i8": {
        "join(a << 4 >> 4, a >> 4)": lambda a, b: ((a + 8) % 16 - 8, a >> 4),
        "join((a & 15) - 8, (a >> 4 & 15) - (b & 15))": lambda a, b: (
            (a & 15) - 8,
            (a >> 4 & 15) - (b & 15),
        ),
    },
    "i32": {
        "join(a >> 4 & 15, a >> 20 & 15)": lambda a, b: (a >> 4 & 15, a >> 20 & 15),
        "join(a >> 29, a >> 13 & 63)": lambda a, b: (a >> 29, a >> 13 & 63),
        "join(a >> 6 & 1023, a >> 17)": lambda a, b: (a >> 6 & 1023, a >> 17),
    },
    "i64": {"join(a >> 60, a >> 30 & 31)": lambda a, b: (a >> 60, a >> 30 & 31)},
}


@pytest.mark.parametrize("word", FIELDS)
def test_fields(run, rng, word):
    floats, forms = ["f16", "bf16", "f32"], FIELDS[word]
    source = f"""
        @kernel(grid=(1,), warps=1)
        def k(p: {word}[256], q: {word}[256], y: f32[3, {len(forms)}, 512]):
            a, b = p[:], q[:]
    """.rstrip(" ")
    for i, name in enumerate(floats):
        for j, form in enumerate(forms):
            source += f"            y[{i}, {j}, :] = ({form}.to({name}) - 8).reshape(512)\n"
    p, q = rng.integers(0, 256, (2, 256 * np.dtype(DTYPES[word]).itemsize), np.uint8)
    p[:256] = np.arange(256)
    p, q = p.view(DTYPES[word]), q.view(DTYPES[word])
    y = run(source, p=p, q=q, y=poisoned((3, len(forms), 512), "f32"))["y"]
    for i, name in enumerate(floats):
        for j, form in enumerate(forms.values()):
            integers = np.stack(form(p.astype(np.int64), q.astype(np.int64)), 1).ravel()
            assert_same(y[i, j], integers.astype(DTYPES[name]) - DTYPES[name](8))


SCALED = """
    @kernel(grid=(cdiv(N, 32),), warps=1)
    def k(codes: u8[N, 16], scales: T[N], offsets: T[N], y: f32[3, N], T: const = bf16):
        n = program_id(0) * 32
        pairs = codes[n : n + 32, :]
        scale, offset = scales[n : n + 32][:, None], offsets[n : n + 32][:, None]
        nibbles = interleave(pairs & 15, pairs >> 4)
        y[0, n : n + 32] = checksum(fma(nibbles.to(T) - 8, scale, offset))
        y[1, n : n + 32] = checksum(((nibbles.to(i8) - 8) * scale).to(T))
        y[2, n : n + 32] = checksum(fma(scale, pairs.to(T) - 128, offset))

    def checksum(w):
        return sum(w.to(u16, bitcast=True).to(i32) * (arange(w.shape[1]).to(i32) % 7 + 1), 1)
"""


@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_a_16_bit_fma_still_rounds_to_f32_first(run, rng, element):
    """A tiny offset breaks a tie in one rounding, but is lost in two."""
    rows, dtype = 1000, DTYPES[element]
    codes = rng.integers(0, 256, (rows, 16), np.uint8)
    exponents = rng.integers(-36 if element == "bf16" else -26, 6, rows)
    scales = rng.uniform(-8, 8, rows).astype(dtype)
    offsets = (rng.uniform(-8, 8, rows) * 2.0**exponents * (rng.random(rows) < 0.9)).astype(dtype)
    arrays = run(
        SCALED,
        defines={"T": element},
        codes=codes,
        scales=scales,
        offsets=offsets,
        y=poisoned((3, rows), "f32"),
    )
    scale, offset = scales.astype(float)[:, None], offsets.astype(float)[:, None]
    nibbles = np.stack([codes & 15, codes >> 4], 2).reshape(rows, 32) - 8.0
    exact = nibbles * scale + offset, nibbles * scale, (codes - 128.0) * scale + offset
    for got, w in zip(arrays["y"], exact, strict=True):
        bits = w.astype(np.float32).astype(dtype).view(np.uint16)
        assert_same(got, (bits * (np.arange(w.shape[1]) % 7 + 1)).sum(1))


WEIGHTS = {
    "rows": """
        pairs = codes[n : n + BN, k // 2 : k // 2 + 32]
        w = interleave(pairs & 15, pairs >> 4).to(T) - 8
        w = fma(w, scale[:, None], offset[:, None]).T
    """,
    "columns": """
        words = words_by_depth[k // 8 : k // 8 + 8, n : n + BN]
        w = (words[:, None, :] >> 4 * arange(8).to(i32)[None, :, None] & 15).reshape(64, BN)
        w = (w - 8).to(T) * scale[None, :] + offset[None, :]
    """,
}


def matmul_source(packing):
    return f"""
    @kernel(grid=(cdiv(M, BM), cdiv(N, BN)))
    def k(x: T[M, K], codes: u8[N, K // 2], words_by_depth: i32[K // 8, N], scales: T[K // 64, N],
          offsets: T[K // 64, N], y: f32[M, N], T: const = bf16, BM: const = 16, BN: const = 64):
      assert K % 64 == 0
      m, n = program_id(0) * BM, program_id(1) * BN
      acc = full((BM, BN), 3, f32)
      for k in range(0, K, 64):
        scale, offset = scales[k // 64, n : n + BN], offsets[k // 64, n : n + BN]
        {WEIGHTS[packing].strip()}
        acc += x[m : m + BM, k : k + 64] @ w
      y[m : m + BM, n : n + BN] = acc
    """


@pytest.mark.parametrize("device", COMPILED, ids=str)
@pytest.mark.parametrize(
    ("packing", "element", "tile", "sizes"),
    [
        ("rows", "bf16", (16, 64), (1, 136, 576)),
        ("rows", "f16", (72, 128), (131, 77, 192)),
        ("columns", "f16", (8, 64), (11, 200, 320)),
    ],
)
def test_matmul(run, rng, packing, element, tile, sizes):
    (rows, columns, depth), dtype = sizes, DTYPES[element]
    x, nibbles = rng.integers(-4, 5, (rows, depth)), rng.integers(0, 16, (columns, depth))
    scales, offsets = rng.integers(-5, 6, (2, depth // 64, columns))
    codes = (nibbles[:, ::2] | nibbles[:, 1::2] << 4).astype(np.uint8)
    arrays = run(
        matmul_source(packing),
        "--switch=repack=false",
        defines={"T": element, "BM": tile[0], "BN": tile[1]},
        x=x.astype(dtype),
        codes=codes,
        words_by_depth=np.ascontiguousarray(codes.view(np.int32).T),
        scales=scales.astype(dtype),
        offsets=offsets.astype(dtype),
        y=poisoned((rows, columns), "f32"),
    )
    weights = (nibbles.T - 8) * scales.repeat(64, 0) + offsets.repeat(64, 0)
    assert_same(arrays["y"], x @ weights + 3)


def test_weights_stay_in_registers(tilec):
    source = tilec.file(matmul_source("rows"))
    report = tilec("explain", source, "--variant=aligned").stdout
    assert "its operands are swapped" in report
    assert re.search(r"64x16x64 bf16 by wgmma .* left operand in registers", report)


def test_vector(run, rng):
    source = """
        @kernel(grid=(cdiv(N, 4),))
        def k(x: bf16[K], w: u8[N, K // 2], s: f16[N, K // 32], y: f32[N], K: const = 1536):
            n = program_id(0) * 4
            pairs = w[n : n + 4, :]
            v = (interleave(pairs & 15, pairs >> 4).to(f32) - 8) * x[:].to(f32)[None, :]
            y[n : n + 4] = sum(sum(v.reshape(4, K // 32, 32), 2) * s[n : n + 4, :], 1)
    """
    x, nibbles = rng.integers(-4, 5, 1536), rng.integers(0, 16, (11, 1536))
    s = rng.integers(-5, 6, (11, 48))
    arrays = run(
        source,
        x=x.astype(DTYPES["bf16"]),
        w=(nibbles[:, ::2] | nibbles[:, 1::2] << 4).astype(np.uint8),
        s=s.astype(np.float16),
        y=poisoned(11, "f32"),
    )
    assert_same(arrays["y"], ((nibbles - 8) * s.repeat(32, 1)) @ x)
