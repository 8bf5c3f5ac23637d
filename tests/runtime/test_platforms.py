"""What QGIS's installers for Windows and macOS put in a child's way."""

import os
import sys
from pathlib import Path

import probe
import pytest

from tussock.errors import SetupError
from tussock.jobs.feedback import Feedback
from tussock.jobs.places import data_folder
from tussock.jobs.segment import Segment
from tussock.runtime.pythons import Runtime, host_python, python_in
from tussock.runtime.variables import isolated_variables
from tussock.runtime.worker import run_in_worker

HOSTILE = [
    *("PYTHONHOME", "PYTHONPATH", "PYTHONEXECUTABLE", "__PYVENV_LAUNCHER__", "PIP_TARGET"),
    *("GDAL_DATA", "GDAL_DRIVER_PATH", "PROJ_DATA", "PROJ_LIB", "QT_PLUGIN_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "PATH"),
    *("LD_LIBRARY_PATH", "LD_PRELOAD", "DYLD_LIBRARY_PATH", "DYLD_FRAMEWORK_PATH"),
]


@pytest.fixture(params=["OSGeo4W", "macOS"])
def qgis_folder(request, tmp_path, monkeypatch):
    """Every variable points into a QGIS whose files would break the worker."""
    folder = tmp_path / ("OSGeo4W" if request.param == "OSGeo4W" else "QGIS.app/Contents/Resources")
    folder.mkdir(parents=True)
    for name in ("proj.db", "numpy.py", "libstdc++.so.6"):
        (folder / name).write_text("raise SystemExit('a file of QGIS was loaded')")
    for name in HOSTILE:
        monkeypatch.setenv(name, str(folder))
    if request.param == "OSGeo4W":
        monkeypatch.setenv("OSGEO4W_ROOT", str(folder))
    else:
        monkeypatch.setenv("QGIS_PREFIX_PATH", str(folder.with_name("MacOS")))
    return folder


@pytest.fixture
def request_made_earlier(tmp_path):
    raster = probe.write_discs(tmp_path / "été 灌木.tif")
    model = probe.write_probe(tmp_path / "probe.onnx")
    return Segment(rasters=[raster], model=model, output=tmp_path / "objects.gpkg")


def test_the_worker_runs_under_hostile_variables(request_made_earlier, qgis_folder, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    monkeypatch.setenv("LC_ALL", "C")
    runtime = Runtime(sys.executable, "test")
    assert set(runtime.variables({})) & set(HOSTILE) == {"PATH"}
    assert run_in_worker(request_made_earlier, runtime, Feedback(), {}).values["count"] == 5


def test_the_users_own_certificates_and_programs_stay(qgis_folder, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "/company/authority.pem")
    monkeypatch.setenv("PATH", os.pathsep.join([str(qgis_folder), "/company/bin"]))
    variables = isolated_variables(Path("/runtime/python"), {"HTTPS_PROXY": "proxy"})
    assert variables["SSL_CERT_FILE"] == "/company/authority.pem"
    assert "CURL_CA_BUNDLE" not in variables
    assert variables["HTTPS_PROXY"] == "proxy"
    assert variables["PATH"].split(os.pathsep) == [
        "/runtime",
        "/runtime/Library/bin",
        "/company/bin",
    ]


@pytest.mark.parametrize(
    ("platform", "executable", "prefix", "python"),
    [
        ("win32", "bin/qgis-ltr-bin.exe", "apps/Python312", "apps/Python312/python.exe"),
        ("darwin", "Contents/MacOS/QGIS", "Contents/Frameworks", "Contents/MacOS/python"),
        ("linux", "bin/qgis", ".", "bin/python3"),
    ],
)
def test_qgis_is_never_taken_for_python(
    monkeypatch, tmp_path, platform, executable, prefix, python
):
    for name in (executable, python):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        patch.setattr(sys, "executable", str(tmp_path / executable))
        patch.setattr(sys, "prefix", str(tmp_path / prefix))
        assert host_python() == tmp_path / python
        (tmp_path / python).unlink()
        with pytest.raises(SetupError, match="Existing Python"):
            host_python()


@pytest.mark.parametrize(
    ("platform", "python"),
    [
        ("win32", "Local/Tussock/python.exe"),
        ("darwin", "Library/Application Support/Tussock/bin/python"),
        ("linux", ".local/share/tussock/bin/python"),
    ],
)
def test_folders_of_each_platform(monkeypatch, tmp_path, platform, python):
    with monkeypatch.context() as patch:
        patch.delenv("TUSSOCK_HOME")
        patch.delenv("XDG_DATA_HOME", raising=False)
        patch.setenv("HOME", str(tmp_path))
        patch.setenv("LOCALAPPDATA", str(tmp_path / "Local"))
        patch.setattr(sys, "platform", platform)
        assert python_in(data_folder()) == tmp_path / python
