"""Runs a jitted function under tilec, and compares that with Triton's interpreter."""

import numpy as np
from suite.cases import Launch
from suite.interpreter import interpret
from suite.tensors import Tensor

import tilec


def normal(rng, *shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def poison(*shape, dtype=np.float32):
    return np.full(shape, 85, dtype)


def launch(device, kernel, grid, *arguments):
    copies = [a.copy() if isinstance(a, np.ndarray) else a for a in arguments]
    tilec.from_triton(kernel, device=device.kind, target=device.target)[grid](*copies)
    return copies


def check(device, kernel, grid, *arguments, tolerance=0.0):
    got = launch(device, kernel, grid, *arguments)
    theirs = [
        Tensor(a.shape, a.dtype, a.copy()) if isinstance(a, np.ndarray) else a for a in arguments
    ]
    interpret(Launch(kernel, (*grid, 1, 1)[:3], tuple(theirs), {}))
    pairs = [
        (g, t.array, a)
        for g, t, a in zip(got, theirs, arguments, strict=True)
        if isinstance(t, Tensor)
    ]
    assert any(expected.tobytes() != before.tobytes() for _, expected, before in pairs)
    for ours, expected, _ in pairs:
        if tolerance:
            np.testing.assert_allclose(ours, expected, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(ours, expected)
