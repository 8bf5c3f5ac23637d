import pytest


@pytest.fixture(autouse=True)
def own_data_folder(tmp_path_factory, monkeypatch):
    """Keep journals and checkpoints out of the user's folder."""
    monkeypatch.setenv("TUSSOCK_HOME", str(tmp_path_factory.mktemp("home")))
