import base64
import http.server
import os
import subprocess
import zipfile

import processing
import pytest
from processing_kit import CHECKOUT, WORKER, Listener, in_worker, opened, serving
from qgis.core import QgsNetworkAccessManager, QgsProcessingException, QgsSettings

import tussock
from tussock.runtime.pins import runtime_pins
from tussock.runtime.pythons import Runtime, missing_modules


@pytest.fixture
def bare(monkeypatch):
    monkeypatch.delenv("TUSSOCK_PYTHON")
    assert {"onnxruntime", "rasterio"} <= set(missing_modules())


@pytest.mark.usefixtures("bare")
def test_the_first_run_says_what_is_missing(segment):
    with pytest.raises(QgsProcessingException, match=r"onnxruntime, rasterio.*tussock:setup"):
        segment()


def test_a_job_that_needs_training_says_so(files, survey):
    Runtime(str(WORKER), "test", runtime_pins(False, False).digest).remember()
    settings = {"INPUT": files.discs, "PROMPTS": survey, "OUTPUT": "TEMPORARY_OUTPUT"}
    with pytest.raises(QgsProcessingException, match=r"PyTorch.*TRAINING=true"):
        processing.run("tussock:outline", settings)


@pytest.mark.usefixtures("bare")
def test_doctor_describes_qgis_even_without_a_runtime():
    feedback = Listener()
    with pytest.raises(QgsProcessingException):
        processing.run("tussock:doctor", {}, feedback=feedback)
    assert "QGIS: 3." in feedback.textLog()
    assert "Runtime: none" in feedback.textLog()


def test_an_existing_python_serves_from_then_on(monkeypatch):
    monkeypatch.delenv("TUSSOCK_PYTHON")
    processing.run("tussock:setup", {"PYTHON": str(WORKER)})
    assert "Inference works" in processing.run("tussock:doctor", {})["SUMMARY"]


@pytest.fixture
def proxy():
    """A proxy on this machine that refuses everything, set in QGIS's options."""
    asked = []

    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.headers["Proxy-Authorization"])
            self.send_error(403)

    with serving(Refusing) as port:
        options = {"Enabled": True, "Type": "HttpProxy", "Host": "127.0.0.1"}
        options |= {"Port": port, "User": "field team", "Password": "a@b:c/d"}
        for name, value in options.items():
            QgsSettings().setValue(f"proxy/proxy{name}", value)
        QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()
        yield asked, f"http://127.0.0.1:{port}"
        QgsSettings().remove("proxy")
        QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()


def test_setup_goes_through_the_proxy_of_qgis(proxy, monkeypatch):
    asked, address = proxy
    monkeypatch.setenv("PIP_RETRIES", "0")
    monkeypatch.setenv("PIP_INDEX_URL", address)  # The login shows that it was asked as a proxy.
    for name in ("NO_PROXY", "no_proxy", "PIP_FIND_LINKS", "PIP_EXTRA_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    with pytest.raises(QgsProcessingException, match="proxy under Settings"):
        processing.run("tussock:setup", {})
    assert set(asked) == {"Basic " + base64.b64encode(b"field team:a@b:c/d").decode()}


@pytest.mark.skipif(not os.environ.get("TUSSOCK_TEST_DOWNLOADS"), reason="downloads 700 MB")
def test_the_zip_in_a_clean_profile(qgis_process, monkeypatch, tmp_path):
    scene = "from tussock.training.scenes import write_practice_scene as write; import pathlib, sys"
    in_worker(f"{scene}; write(pathlib.Path(sys.argv[1]))", tmp_path)
    monkeypatch.delenv("TUSSOCK_PYTHON")
    monkeypatch.setenv("QGIS_CUSTOM_CONFIG_PATH", str(tmp_path / "qgis"))
    subprocess.run([WORKER, CHECKOUT / "scripts/dev.py", "package"], check=True)
    with zipfile.ZipFile(CHECKOUT / f"dist/tussock-{tussock.__version__}.zip") as plugin:
        plugin.extractall(tmp_path / "qgis/profiles/default/python/plugins")
    subprocess.run(["qgis_process", "plugins", "enable", "tussock"], check=True)

    ortho, truth = tmp_path / "ortho.tif", f"{tmp_path / 'truth.gpkg'}|layername="
    labels = {"IMAGES": ortho, "LABELS": truth + "plants", "AREAS": truth + "areas"}
    steps = {
        "setup": {"TRAINING": "true"},
        "train": {**labels, "MINUTES": 0.5, "OUTPUT": tmp_path / "plants.onnx"},
        "segment": {"INPUT": ortho, "MODEL": "plants", "OUTPUT": tmp_path / "plants.gpkg"},
    }
    for name, settings in steps.items():
        done = qgis_process(f"tussock:{name}", **settings)
        assert done.returncode == 0, done.stderr
    assert opened(done.results["OUTPUT"]).featureCount() == done.results["COUNT"] > 0
