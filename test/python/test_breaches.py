"""Pointers that break Triton's rule on overlap, where the launch cannot see that they do.

The simulator must then report a race, wherever the result would not be the source's.
"""

import numpy as np
import pytest
import triton
import triton.language as tl
from harness import TARGETS

import tilec
from tilec import _frames

TRIPS = 8


@triton.jit
def step(old, new, trips, STORES_FIRST: tl.constexpr):
    i = tl.arange(0, 64)
    square = i[:, None] * 64 + i[None, :]
    shuffle = (i[:, None] == (i[None, :] ^ 5)).to(tl.float16)
    state = tl.zeros((64, 64), tl.float16)
    for t in range(trips):
        if STORES_FIRST:
            tl.store(new + t * 4096 + square, state)
        state = (tl.dot(tl.load(old + t * 4096 + square), shuffle) + 1).to(tl.float16)
        if not STORES_FIRST:
            tl.store(new + t * 4096 + square, state)


def in_source_order(tiles, distance, stores_first):
    state = np.zeros((64, 64), np.float16)
    for t in range(TRIPS):
        if stores_first:
            tiles[t + distance] = state
        state = tiles[t][:, np.arange(64) ^ 5] + 1
        if not stores_first:
            tiles[t + distance] = state
    return tiles


@pytest.mark.parametrize("stores_first", [False, True])
@pytest.mark.parametrize("target", TARGETS)
def test_a_load_that_ran_ahead_of_its_store_is_reported(rng, target, stores_first, monkeypatch):
    # As from C: a view of rank 0 says nothing of a pointer's allocation.
    monkeypatch.setattr(
        _frames, "_view", lambda _, array: _frames._VIEW.pack(array.address, *[0] * 12)
    )
    launch, reported = tilec.from_triton(step, device="sim", target=target)[(1,)], []
    for distance in range(TRIPS + 1):
        tiles = rng.integers(-9, 9, (2 * TRIPS, 64, 64)).astype(np.float16)
        expected = in_source_order(tiles.copy(), distance, stores_first)
        try:
            launch(tiles[0, 0], tiles[distance, 0], TRIPS, stores_first)
        except tilec.KernelError as error:
            assert "race at byte" in str(error) and "test_breaches.py:" in str(error)
            reported.append(distance)
        else:
            np.testing.assert_array_equal(tiles, expected, f"at distance {distance}")
    assert 1 in reported and 0 not in reported and TRIPS not in reported


def test_python_knows_the_storage_behind_each_array(rng):
    launch = tilec.from_triton(step, device="sim")[(1,)]
    tiles = rng.integers(-9, 9, (2 * TRIPS, 64, 64)).astype(np.float16)
    expected = in_source_order(tiles.copy(), 1, False)
    launch(tiles[0, 0], tiles[1, 0], TRIPS, False)
    np.testing.assert_array_equal(tiles, expected)
