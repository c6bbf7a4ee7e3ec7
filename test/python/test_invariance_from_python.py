"""batch_invariant=True, for tile source and for Triton's."""

import numpy as np
import pytest
import triton
import triton.language as tl

import tilec


def test_the_option_is_part_of_the_caches_key():
    source = "@kernel(grid=(1,))\ndef flag(y: i32[1]):\n    y[0] = batch_invariant()\n"
    for is_asked in (False, True, False):
        y = np.full(1, -1, np.int32)
        tilec.load_source(source, device="cpu", batch_invariant=is_asked).flag(y)
        assert y[0] == is_asked


@triton.jit
def squares(x, y, m, BLOCK: tl.constexpr):
    row, total = tl.program_id(0), tl.zeros((BLOCK,), tl.float32)
    for k in range(0, 1024, BLOCK):
        terms = tl.load(x + row * 1024 + k + tl.arange(0, BLOCK))
        total += terms * terms
    tl.store(y + row, tl.sum(total))


def test_triton_source_gives_the_bits_of_a_tree_at_any_address(rng):
    kernel = tilec.from_triton(squares, device="sim", batch_invariant=True)
    x = rng.standard_normal(4 * 1024 + 1, np.float32)
    for rows in x[:-1], x[1:]:
        y = np.full(4, np.nan, np.float32)
        kernel[(4,)](rows, y, 4, BLOCK=512)
        terms = (rows * rows).reshape(4, 2, 512).sum(1)
        while terms.shape[1] > 1:
            terms = terms[:, ::2] + terms[:, 1::2]
        assert y.tobytes() == terms.tobytes()


def test_every_call_takes_the_first_config():
    configs = [triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 512})]
    prune = {"early_config_prune": lambda configs, named, **_: configs[named["m"] > 2 :]}
    tuned = triton.autotune(configs, key=["m"], prune_configs_by=prune)(squares)
    kernel = tilec.from_triton(tuned, device="interpreter", batch_invariant=True)
    x, y = np.ones((4, 1024), np.float32), np.zeros(4, np.float32)
    kernel[(2,)](x, y, 2)
    assert kernel.best_config is configs[0]
    with pytest.raises(tilec.ArgumentError, match="early_config_prune drops the first config"):
        kernel[(4,)](x, y, 4)
