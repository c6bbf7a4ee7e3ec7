"""Each kernel of the suite leaves the same tensors under tilec as under Triton.

Without a GPU the oracle is Triton's interpreter, and with one it is Triton itself.
"""

import copy
import dataclasses
import functools

import numpy as np
import pytest
import triton
from harness import CPU, GPUS, INTERPRETER, SIMULATORS, gpu_major
from suite import kernels  # noqa: F401
from suite.cases import CASES
from suite.interpreter import interpret
from suite.tensors import GpuMaker, HostMaker, Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

import tilec

HOPPER, AMPERE = SIMULATORS
# Odd sizes reach the code for any input, and aligned ones the vectors and TMA.
HOST_RUNS = [
    (INTERPRETER, "odd"),
    (CPU, "odd"),
    (HOPPER, "odd"),
    (HOPPER, "aligned"),
    (AMPERE, "aligned"),
]


@functools.lru_cache(2)
def interpreted(name, size):
    maker = HostMaker()
    for launch in CASES[name].programs(maker, size)[0]:
        interpret(launch)
    return maker


def with_arrays(value):
    if isinstance(value, TensorDescriptor):
        value = copy.copy(value)
        value.base = value.base.array
    return value.array if isinstance(value, Tensor) else value


@pytest.mark.parametrize(("device", "size"), HOST_RUNS, ids=str)
@pytest.mark.parametrize("name", CASES)
def test_matches_the_interpreter(name, device, size):
    case, maker = CASES[name], HostMaker()
    compiler = functools.partial(tilec.from_triton, device=device.kind, target=device.target)
    for launch in case.programs(maker, size)[0]:
        dataclasses.replace(launch, args=tuple(map(with_arrays, launch.args))).under(compiler)
    assert not case.difference(maker, interpreted(name, size))


@pytest.mark.parametrize("device", GPUS, ids=str)
@pytest.mark.parametrize("size", ["odd", "aligned"])
@pytest.mark.parametrize("name", CASES)
def test_matches_triton(name, size, device):
    """The kernels keep their decorators here, so tilec also autotunes."""
    if gpu_major() != 9:
        pytest.skip("no sm_90 GPU")
    torch = pytest.importorskip("torch")
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    case, ours, theirs = CASES[name], GpuMaker(), GpuMaker()
    for launch in case.programs(theirs, size)[0]:
        launch.under(lambda kernel: kernel)
    for launch in case.launches(ours, size):
        launch.under(functools.partial(tilec.from_triton, target=device.target))
    assert not case.difference(ours, theirs)


@pytest.mark.parametrize("name", CASES)
def test_a_kernel_that_does_nothing_would_fail(name):
    untouched = HostMaker()
    CASES[name].launches(untouched, "odd")
    assert CASES[name].difference(untouched, interpreted(name, "odd"))


@pytest.mark.parametrize("wrong", [1.001, np.nan, np.inf])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_one_wrong_element_is_found(wrong):
    expected = np.array([1.0, np.nan, np.inf, -2.0])
    got = np.array([wrong, np.nan, np.inf, -2.0001])
    assert CASES["axpy"].excess("float32", got, expected) == 1
    assert CASES["axpy"].excess("float32", expected, got) == 1
