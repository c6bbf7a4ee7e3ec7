"""Fixtures for every folder. A test that takes `run` or `device` runs once on each device:

    def test_double(run, rng):
        x = rng.standard_normal(37, np.float32)
        assert_same(run(SOURCE, x=x, y=poisoned(37, "f32"))["y"], 2 * x)

To choose the devices, add `@pytest.mark.parametrize("device", [INTERPRETER, *GPUS], ids=str)`.
"""

import functools
import os
import zlib

import numpy as np
import pytest
from harness import DEVICES, TILEC, Tilec, gpu_major


def pytest_addoption(parser):
    parser.addoption(
        "--devices",
        help="keep only the cases for these, such as gpu,sim; 'none' names those with no device",
    )


def pytest_configure(config):
    if not TILEC.exists():
        raise pytest.UsageError(f"{TILEC} is missing: run scripts/build, or set TILEC_BUILD")
    if "gpu" in (config.getoption("--devices") or "") and not gpu_major():
        raise pytest.UsageError("--devices names the GPU, but there is none")


def device_of(item):
    return item.callspec.params.get("device") if hasattr(item, "callspec") else None


def pytest_collection_modifyitems(config, items):
    wanted = config.getoption("--devices")
    dropped = []
    for item in items:
        device = device_of(item)
        kind = device.kind if device else "none"
        if wanted and kind not in wanted.split(","):
            dropped.append(item)
        elif kind == "gpu" and gpu_major() < 8:
            item.add_marker(pytest.mark.skip(reason="no GPU"))
        elif kind == "gpu" and device.target == "sm_90a" and gpu_major() != 9:
            item.add_marker(pytest.mark.skip(reason="no sm_90 GPU"))
        elif kind == "gpu" and device.target not in (None, "sm_80", "sm_90a") and gpu_major() < 9:
            item.add_marker(pytest.mark.skip(reason="later targets are tested on 9.0 and up"))
    config.hook.pytest_deselected(items=dropped)
    items[:] = [item for item in items if item not in dropped]


@pytest.fixture(params=DEVICES, ids=str)
def device(request):
    return request.param


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """Where `tilec run` keeps its code, since many tests run one kernel at several sizes.

    The files that test the command itself override this with "", which is no cache.
    """
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared-cache"


@pytest.fixture
def tilec(tmp_path, shared_cache):
    """Runs the binary in the test's own folder; see harness.Tilec."""
    return Tilec(tmp_path, shared_cache)


@pytest.fixture
def run(tilec, device):
    """harness.Tilec.run, on each device in turn."""
    return functools.partial(tilec.run, device)


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so every device gets the same numbers."""
    return np.random.default_rng(zlib.crc32(request.node.originalname.encode()))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """In Python, each test has an empty cache of its own, and none of the user's settings."""
    for name in ("TILEC_CACHE_SIZE", "TILEC_DEVICE", "TILEC_TARGET"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TILEC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
