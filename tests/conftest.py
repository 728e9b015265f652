import pytest
from support.fake_torch import make_fake_python


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path_factory):
    """No test touches the user's cache, or reaches PyTorch's index by accident."""
    monkeypatch.setenv("REPROMATRIX_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("REPROMATRIX_TORCH_INDEX", "file:///nonexistent")


@pytest.fixture(scope="session")
def fake_python(tmp_path_factory):
    return make_fake_python(tmp_path_factory.mktemp("fake") / "env")
