import pytest


@pytest.fixture(autouse=True)
def environment(monkeypatch, root, tmp_path_factory):
    monkeypatch.setenv("PYTHONPATH", str(root / "build/python"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
