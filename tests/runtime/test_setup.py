import sys
import venv

import pytest

import tussock
from tussock.errors import SetupError, TussockError
from tussock.jobs.feedback import Feedback
from tussock.jobs.places import keep_model, known_models
from tussock.runtime.pins import runtime_pins
from tussock.runtime.pythons import Runtime, find_runtime


@pytest.fixture
def earlier(home):
    """A runtime that must still be the one in use, and the only one, after the test."""
    python = home / "runtimes/earlier/python"
    python.parent.mkdir(parents=True)
    python.touch()
    runtime = Runtime(str(python), "earlier", runtime_pins(False, False).digest)
    runtime.remember()
    yield runtime
    assert find_runtime() == runtime
    assert list((home / "runtimes").iterdir()) == [python.parent]


def test_an_interrupted_install(earlier):
    class Impatient(Feedback):
        def progress(self, fraction, stage):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tussock.setup(feedback=Impatient())


def test_an_install_that_finds_no_packages(earlier, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", "")
    with pytest.raises(SetupError, match=r"(?s)nothing was changed.*proxy.*py-rattler"):
        tussock.setup()


def test_an_offline_folder_of_something_else(earlier, tmp_path):
    with pytest.raises(SetupError, match=r"holds nothing, but .*-cpu-training-"):
        tussock.setup(offline_folder=tmp_path, training=True)


def test_an_existing_python_without_the_packages(earlier, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    with pytest.raises(TussockError, match="missing or does not load"):
        tussock.setup(python=tmp_path / "bare/bin/python")


def test_an_existing_python_is_proved_and_remembered():
    assert find_runtime().is_host
    assert "ready" in tussock.setup(python=sys.executable).summary
    assert (find_runtime().python, find_runtime().is_host) == (sys.executable, False)


def test_a_runtime_knows_when_its_pins_have_moved(earlier):
    assert not earlier.outdated
    assert earlier.lacks_extra("training")
    assert Runtime(earlier.python, "older", "0000").outdated


def test_doctor_reports_versions_after_a_real_inference():
    summary = tussock.doctor(device="cpu").summary
    assert f"Tussock: {tussock.__version__}" in summary
    assert "onnxruntime" in summary
    assert summary.endswith("Inference works.")


def test_keeping_a_model_loses_no_other(tmp_path):
    model = tmp_path / "shrubs.onnx"
    for content in ("first", "second"):
        model.write_text(content)
        assert keep_model(model) == "shrubs"
    kept = {name: path for name, path in known_models().items() if name.startswith("shrubs")}
    assert kept["shrubs"].read_text() == "second"
    assert sorted(path.read_text() for path in kept.values()) == ["first", "second"]
    assert keep_model(model, "tree-crowns") == "tree-crowns-trained"
