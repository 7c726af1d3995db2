import pytest
from harness.hub import FakeHub


@pytest.fixture
def empty_hub(tmp_path, monkeypatch):
    """A hub with no models yet. Every process that starts afterwards knows it alone."""
    with FakeHub() as hub:
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        for name, value in hub.env(tmp_path / "home", HF_HUB_CACHE=tmp_path / "hub").items():
            monkeypatch.setenv(name, value)
        yield hub
