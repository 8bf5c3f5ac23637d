import gc
import json
import os
import subprocess
from types import SimpleNamespace

import processing
import pytest
from processing_kit import CHECKOUT, in_worker
from qgis.core import QgsProject

import tussock

# The desktop would otherwise go online for its news and a font.
SETTINGS = r"""
[PythonPlugins]
processing=true
any_name=true
[core]
httpsfeedqgisorg\disabled=true
NewsFeed\httpsfeedqgisorg\disabled=true
[fonts]
downloadMissingFonts=false
"""
MAKE_FILES = """
import sys, probe
probe.write_probe(sys.argv[1])
probe.write_discs(sys.argv[2])
"""


@pytest.fixture(scope="session", autouse=True)
def plugin(qgis_processing):
    processing.gui.Postprocessing.iface = None  # The stub has no real layer tree.
    plugin = tussock.classFactory(None)
    plugin.initProcessing()
    yield plugin
    gc.collect()  # Caught exceptions hold layers, which must not outlive QGIS.
    plugin.unload()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TUSSOCK_HOME", str(tmp_path / "home"))
    yield tmp_path / "home"
    QgsProject.instance().clear()


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    made = SimpleNamespace(model=str(folder / "probe.onnx"), discs=str(folder / "discs.tif"))
    in_worker(MAKE_FILES, made.model, made.discs)
    return made


@pytest.fixture(scope="session")
def segment(files):
    """Run tussock:segment on the discs, or with whatever differs."""

    def run(feedback=None, runner=processing.run, **changes):
        usual = {"INPUT": files.discs, "MODEL": files.model, "OUTPUT": "TEMPORARY_OUTPUT"}
        return runner("tussock:segment", usual | changes, feedback=feedback)

    return run


@pytest.fixture(scope="session")
def survey(segment, tmp_path_factory):
    """A GeoPackage of the discs, which tests must not change."""
    return segment(OUTPUT=str(tmp_path_factory.mktemp("survey") / "survey.gpkg"))["OUTPUT"]


@pytest.fixture(scope="session")
def profile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    default = folder / "profiles/default"
    (default / "python/plugins").mkdir(parents=True)
    (default / "python/plugins/any_name").symlink_to(CHECKOUT)
    (default / "QGIS").mkdir()
    (default / "QGIS/QGIS3.ini").write_text(SETTINGS)
    return folder


@pytest.fixture
def qgis_process(profile, monkeypatch):
    """Run the real program, with the plugin in a folder of another name, and parse its JSON."""
    monkeypatch.setenv("QGIS_CUSTOM_CONFIG_PATH", str(profile))

    def run(algorithm, **settings):
        command = ["qgis_process", "--json", "run", algorithm, "--"]
        command += [f"{name}={value}" for name, value in settings.items()]
        variables = os.environ | {"PYTHONPATH": ""}
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        done.results = json.loads(done.stdout)["results"] if done.returncode == 0 else None
        return done

    return run
