"""Host arrays as native code: when they run so, and what is the same as on the interpreter."""

import os
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilec

SOURCE = """
@kernel(grid=1)
def total(x: f32[N], y: f32[1]):
    y[0] = sum(x[:])

@kernel(grid=1)
def raw_total(x: ptr[f32], y: ptr[f32]):
    store(y, sum(load(x + arange(4))))

@kernel(grid=(cdiv(N, 256),))
def bump(x: i32[N], shows: bool = False):
    i = program_id(0) * 256
    device_assert(x[i] >= 0, "negative")
    if shows:
        print("first", x[i])
    x[i : i + 256] += 1
"""


def is_native(kernel):
    """Calls it, and tells by whether the compiler library's interpreter was asked."""
    y, real = np.float32([np.nan]), tilec._compiler.HostModule.run
    with mock.patch.object(
        tilec._compiler.HostModule, "run", autospec=True, side_effect=real
    ) as run:
        kernel(np.float32([1, 2, 3, 4]), y)
    assert y[0] == 10
    return not run.called


@pytest.fixture(autouse=True)
def usual_threads():
    yield
    tilec.set_threads(0)


@pytest.mark.parametrize(
    "named, variable, expected",
    [
        (None, "", [True, False]),
        (None, "gpu", [True, False]),
        (None, "cpu", [True, True]),
        ("cpu", "sim", [True, True]),
        ("interpreter", "cpu", [False, False]),
    ],
)
def test_where_host_arrays_run(monkeypatch, named, variable, expected):
    monkeypatch.setenv("TILEC_DEVICE", variable)
    monkeypatch.setenv("TILEC_TARGET", "sm_80")
    module = tilec.load_source(SOURCE, device=named)
    assert [is_native(module.total), is_native(module.raw_total)] == expected


def test_a_repeated_call_is_checked_like_the_first(monkeypatch):
    module, memory = tilec.load_source(SOURCE), np.zeros(12, np.int32)
    for view in [memory, memory, memory[3:7], memory[::2], memory[::-1], memory[:0]]:
        expected = view + 1
        module.bump(view)
        assert_array_equal(view, expected)
    frozen = np.broadcast_to(memory, 12)
    masked = np.ma.array(memory, mask=memory > 3)
    for view, cause in [(frozen, "'x'.* read-only"), (masked, "mask")]:
        with pytest.raises(tilec.ArgumentError, match=cause):
            module.bump(view)
    assert is_native(module.total) and is_native(module.total)
    monkeypatch.setenv("TILEC_DEVICE", "interpreter")
    assert not is_native(module.total)


def test_a_compiled_module_runs_if_it_has_the_code(tmp_path):
    module, x = tilec.load_source(SOURCE), np.arange(5, dtype=np.int32)
    (tmp_path / "k.tmod").write_bytes(module.compile(target="cpu"))
    tilec.load(tmp_path / "k.tmod").bump(x)
    assert_array_equal(x, [1, 2, 3, 4, 5])


def test_a_file_with_inline_ptx_is_still_interpreted():
    source = f"""{SOURCE}
@kernel(grid=1)
def special(x: i32[4]):
    x[:] = inline_asm_elementwise("not.b32 $0, $1;", "=r,r", (x[:],), i32, True, 1)
"""
    with pytest.warns(tilec.CompileWarning, match="inline PTX"):
        assert not is_native(tilec.load_source(source).total)
    with pytest.raises(tilec.CompileError, match="inline PTX"):
        is_native(tilec.load_source(source, device="cpu").total)


def test_prints_failures_threads_and_forks(capsys):
    bump, size = tilec.load_source(SOURCE).bump, 1 << 18
    tilec.set_threads(3)
    bump(np.full(size, 7, np.int32), True)
    assert capsys.readouterr().out.count("first") == size // 256
    with pytest.raises(tilec.KernelError, match=r"source.tile:13:.*negative"):
        bump(np.full(size, -1, np.int32))

    def count(turns):
        x = np.zeros(size, np.int32)
        for _ in range(turns):
            bump(x)
        return np.all(x == turns)

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(count, [5, 6, 7]))
    if not (child := os.fork()):
        os._exit(0 if count(3) else 1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("count", [-1, 2**32 + 1, 1.0])
def test_a_bad_number_of_threads(count):
    with pytest.raises(tilec.ArgumentError, match="number of threads"):
        tilec.set_threads(count)
