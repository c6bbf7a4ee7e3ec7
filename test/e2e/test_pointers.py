"""Pointers whose base is computed, in the tile language."""

import numpy as np
from harness import assert_same, poisoned


def test_casts_choices_and_views(tilec, device, rng):
    source = """
        @kernel(grid=(2,))
        def pointers(x: ptr[f32], y: ptr[f32], rows: i64, out: f32[2, 8, 8], bits: u16[2, 8]):
            i = program_id(0)
            chosen = (x if i == 0 else y + 1).to(i64).to(ptr[f32])
            out[i] = view(chosen, (rows, 5), (1, rows))[0:8, 0:8]
            halves = where(arange(8) < 3, x + arange(8), y + i).to(ptr[u16])
            bits[i] = load(halves + 1, mask=chosen != y)
    """
    x, y = rng.standard_normal((2, 36), np.float32)
    outputs = {"out": poisoned((2, 8, 8), "f32"), "bits": poisoned((2, 8), "u16")}
    got = tilec.run(device, source, x=x, y=y, rows=7, **outputs)
    blocks = np.stack([x[:35].reshape(5, 7).T, y[1:].reshape(5, 7).T])
    assert_same(got["out"], np.pad(blocks, [(0, 0), (0, 1), (0, 3)]))
    picked = np.where(np.arange(8) < 3, x[:8], y[:2, None])
    assert_same(got["bits"], (picked.view(np.uint32) >> 16).astype(np.uint16))
