"""One session in the real desktop program, which pytest-qgis only imitates."""

import json
import os
import shutil
import subprocess

import pytest
from processing_kit import CHECKOUT, WORKER

from tussock.jobs import JOBS


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("desktop")


@pytest.fixture(scope="module")
def seen(folder, profile, files):
    (folder / "models").mkdir()
    shutil.copy(files.model, folder / "models")
    variables = os.environ | {
        "DESKTOP_PLAN": json.dumps(
            {"folder": str(folder), "raster": files.discs, "python": str(WORKER)}
        ),
        "QGIS_CUSTOM_CONFIG_PATH": str(profile),
        "QT_QPA_PLATFORM": "offscreen",
        "QT_QPA_OFFSCREEN_NO_GLX": "1",
        "DISPLAY": "unused",  # QGIS refuses to start without the variable.
        "PYTHONPATH": "",
        "TUSSOCK_HOME": str(folder),
        "TUSSOCK_PYTHON": "",
    }
    script = CHECKOUT / "tests/support/desktop_session.py"
    command = ["qgis", "--nologo", "--noversioncheck", "--code", script]
    subprocess.run(command, env=variables, check=True, timeout=240)
    return json.loads((folder / "seen.json").read_text())


def test_the_first_start_offers_to_set_up(seen):
    assert seen["first_run"] == "Set up Tussock…"


def test_every_dialog_opens(seen):
    assert all(seen["dialogs"][f"tussock:{name}"] for name, job in JOBS.items() if job.in_qgis)


def test_segment_from_the_toolbox(seen):
    assert seen["toolbox"] == {
        "models": ["tree-crowns", "probe"],
        "layers": ["Objects – discs", "Surveyed ground – discs", "discs"],
        "suggested": "Objects – discs",
    }


def test_a_bad_row_does_not_stop_a_batch(seen, folder):
    assert "There is no model 'no-such-model'" in seen["batch"]
    assert sorted(path.name for path in folder.glob("row-*.gpkg")) == ["row-0.gpkg", "row-2.gpkg"]


def test_the_designer_keeps_the_link_to_the_model_input(seen):
    assert seen["designer"] == "MODEL"


def test_unloading_removes_the_menu_and_the_provider(seen):
    assert seen["unloading"] == [True, False, False]
