"""Buffers in shared memory keep only the rows and panels of a padded tile that matter."""

import re

import numpy as np
import pytest
from harness import HOPPER, assert_same, poisoned

# Each buffer has two panels of 80 rows, along the columns of one dot and the depth of the other.
SOURCE = """
    @kernel(grid=(cdiv(M, 128),))
    def k(q: f16[M, D], keys: f16[N, D], values: f16[N, D], out: f16[M, D], D: const = 128):
        m = program_id(0) * 128
        queries, acc = q[m : m + 128, :], zeros((128, D), f32)
        for n in range(0, N, 80):
            acc += (queries @ keys[n : n + 80, :].T).to(f16) @ values[n : n + 80, :]
        out[m : m + 128, :] = acc
"""


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize(
    ("switch", "head"), [("multicast=false", 256), ("multicast=true", 192), ("stages=1", 160)]
)
def test_results(run, rng, switch, head):
    q, (keys, values) = rng.integers(-2, 3, (150, head)), rng.integers(-2, 3, (2, 333, head))
    arrays = run(
        SOURCE,
        f"--switch={switch}",
        "--switch=general=false",
        "--switch=repack=false",
        defines={"D": head},
        q=q.astype(np.float16),
        keys=keys.astype(np.float16),
        values=values.astype(np.float16),
        out=poisoned((150, head), "f16"),
    )
    assert_same(arrays["out"], (q @ keys.T @ values).astype(np.float16))


def test_panels_of_padding_are_left_out(tilec):
    report = tilec("explain", tilec.file(SOURCE), "-DD=192", "--variant=aligned").stdout
    assert report.count("keeps 3 of 4 panels") == 3


def test_wide_heads_keep_their_pipeline(tilec):
    report = tilec("explain", tilec.file(SOURCE), "-DD=256", "--variant=aligned").stdout
    assert "keeps 80 of 128 rows" in report
    assert re.search(r"load keys: .* by TMA, 2 stages", report)
