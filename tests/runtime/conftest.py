import pytest


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TUSSOCK_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("TUSSOCK_PYTHON", raising=False)
    return tmp_path / "home"
