"""Atomic sums of blocks of floats leave by TMA, where nothing could tell."""

import numpy as np
import pytest
from harness import DTYPES, HOPPER, assert_same

# Every program adds to the same rows, and each iteration's overlap the last one's.
SOURCE = """
    @kernel(grid=(P,))
    def k(a: f16[P, M, 32], b: f16[32, N], c: T[M, N], seen: T[1],
          T: const = f32, BN: const = 64, READS: const = False):
        p = program_id(0)
        right = b[:, 0:BN]
        for m in range(0, M, 32):
            atomic_add(c[m : m + 64, 0:BN], a[p, m : m + 64, :] @ right)
        if READS:
            atomic_add(seen[0], load(c[0, 0], volatile=True) * 0)
"""


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize(
    ("element", "block"), [("f32", 64), ("f32", 48), ("f16", 64), ("bf16", 64)]
)
def test_results(run, tilec, rng, element, block):
    a, b = rng.integers(-1, 2, (3, 147, 32)), rng.integers(-1, 2, (32, 56))
    c = rng.integers(-3, 4, (147, 56))
    defines = {"T": element, "BN": block}
    arrays = run(
        SOURCE,
        "--switch=general=false",
        "--switch=repack=false",
        "--dump=dump",
        defines=defines,
        a=a.astype(np.float16),
        b=b.astype(np.float16),
        c=c.astype(DTYPES[element]),
    )
    times = np.where(np.arange(147) < 32, 1, 2)[:, None] * (np.arange(56) < block)
    assert_same(arrays["c"], c + (a @ b).sum(0) * times)
    assert "cp.reduce.async.bulk.tensor" in next(tilec.folder.glob("dump/**/*.ptx")).read_text()


def test_not_where_the_kernel_reads_the_sums(tilec):
    source = SOURCE.replace("@ right)", '@ right, sem="relaxed")')
    tilec("compile", tilec.file(source), "-DREADS=True", "-o", "k.ptx")
    code = (tilec.folder / "k.ptx").read_text()
    assert "cp.async.bulk.tensor" in code
    assert "cp.reduce" not in code
