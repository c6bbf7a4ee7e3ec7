import zlib

import numpy as np
import pytest
import stand_in


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Each test has an empty cache of its own."""
    for name in ("TILEC_CACHE_SIZE", "TILEC_DEVICE", "TILEC_TARGET"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TILEC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.originalname.encode()))


@pytest.fixture
def gpu(monkeypatch):
    """Stand-ins for a GPU, PyTorch and CuPy; see stand_in.py."""
    with stand_in.installed(monkeypatch) as machine:
        yield machine
