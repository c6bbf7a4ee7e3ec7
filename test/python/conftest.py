import pytest
import stand_in


@pytest.fixture
def gpu(monkeypatch):
    """Stand-ins for a GPU, PyTorch and CuPy; see stand_in.py."""
    with stand_in.installed(monkeypatch) as machine:
        yield machine
