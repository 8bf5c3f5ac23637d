import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from osgeo import gdal
from processing_kit import DISC_AREAS, Listener, column, processes_mentioning
from qgis.core import QgsProcessingException, QgsRasterLayer

AWKWARD = "Forêt d'été 灌木 -1"


@pytest.fixture
def endless(files, tmp_path):
    """A mosaic that takes many minutes."""
    path = str(tmp_path / "endless.vrt")
    gdal.Translate(path, files.discs, options="-outsize 90000 90000 -a_ullr 5e5 2700 502700 0")
    return path


@pytest.fixture
def earlier(survey, tmp_path):
    """An earlier result, which must come through unchanged and with nothing left beside it."""
    (tmp_path / "results").mkdir()
    path = Path(shutil.copy(survey, tmp_path / "results"))
    yield path
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == Path(survey).read_bytes()
    assert not processes_mentioning(str(path))


def once_working(action):
    return Listener(lambda stage: stage == "Starting" or action())


def test_cancelling(segment, endless, earlier):
    feedback = once_working(lambda: feedback.cancel())
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        segment(feedback, INPUT=endless, OUTPUT=str(earlier))


def test_a_worker_that_dies(segment, endless, earlier):
    def kill():
        for process in processes_mentioning(str(earlier)):
            os.kill(process, signal.SIGKILL)

    with pytest.raises(QgsProcessingException, match=r"stopped unexpectedly.*out of memory"):
        segment(once_working(kill), INPUT=endless, OUTPUT=str(earlier))


@pytest.mark.usefixtures("qgis_process")
def test_a_qgis_that_is_killed(files, endless, earlier):
    command = ["qgis_process", "run", "tussock:segment", "--", f"INPUT={endless}"]
    command += [f"MODEL={files.model}", f"OUTPUT={earlier}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as qgis:
        assert any(" left" in line for line in qgis.stdout), "no estimate was shown"
        qgis.kill()
    for _ in range(300):
        if not processes_mentioning(str(earlier)):
            break
        time.sleep(0.1)


def test_a_damaged_model(segment, earlier, tmp_path):
    (tmp_path / "broken.onnx").write_text("not a model")
    with pytest.raises(QgsProcessingException, match=r"broken\.onnx") as caught:
        segment(MODEL=str(tmp_path / "broken.onnx"), OUTPUT=str(earlier))
    assert "Traceback" not in str(caught.value)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"INPUT": "absent.tif"}, "'Orthomosaic'.*does not exist"),
        ({"MODEL": None}, "'Model'.*is required.*tree-crowns"),
        ({"BANDS": "red"}, "must be a number"),
        ({"BANDS": "1, 2, 7"}, "Correct 'Red, green and blue bands'"),
    ],
)
def test_bad_settings(segment, setting, message):
    with pytest.raises(QgsProcessingException, match=message):
        segment(**setting)


def test_a_layer_whose_file_has_moved(segment):
    with pytest.raises(QgsProcessingException, match="cannot open the layer 'moved'"):
        segment(INPUT=QgsRasterLayer("absent.tif", "moved"))


@pytest.fixture
def awkward(files, tmp_path):
    folder = tmp_path / AWKWARD
    folder.mkdir()
    return {
        "INPUT": str(shutil.copy(files.discs, folder / f"{AWKWARD}.tif")),
        "MODEL": str(shutil.copy(files.model, folder / f"{AWKWARD}.onnx")),
        "OUTPUT": str(folder / f"{AWKWARD}.gpkg"),
    }


def test_awkward_paths(segment, awkward):
    assert set(column(segment(**awkward)["OUTPUT"], "source")) == {f"{AWKWARD}.tif"}


def test_awkward_paths_and_a_named_model_in_qgis_process(qgis_process, awkward, home):
    (home / "models").mkdir(parents=True)
    shutil.copy(awkward["MODEL"], home / "models")
    done = qgis_process("tussock:segment", **awkward | {"MODEL": AWKWARD, "DEVICE": 1})
    assert done.returncode == 0, done.stderr
    assert done.results["OUTPUT"] == awkward["OUTPUT"]
    assert column(awkward["OUTPUT"], "area_m2") == pytest.approx(DISC_AREAS, rel=0.02)


def test_qgis_process_fails_loudly(qgis_process, awkward):
    done = qgis_process("tussock:segment", **awkward | {"MODEL": "no-such-model"})
    assert done.returncode == 1
    assert "no-such-model" in done.stderr
    assert not Path(awkward["OUTPUT"]).exists()
