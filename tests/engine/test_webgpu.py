"""The WebGPU path, on Mesa's GPU in software. Each run is a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tussock.engine.webgpu import has_webgpu
from tussock.training.scenes import write_practice_scene

DRIVERS = list(Path(sys.prefix, "share/vulkan/icd.d").glob("lvp_*.json"))
pytestmark = pytest.mark.skipif(not (has_webgpu() and DRIVERS), reason="needs Mesa's lavapipe")
RIGGED = "import tussock.engine.devices as d; d.tiles_per_second = lambda b, m, threads: {};"


@pytest.fixture
def segment(tmp_path):
    raster = write_practice_scene(tmp_path, side=600)

    def run(*options, before="", driver=DRIVERS[0]):
        variables = {
            "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
            "VK_DRIVER_FILES": str(driver),
            "LD_LIBRARY_PATH": f"{sys.prefix}/lib",
        }
        code = f"{before}from tussock.cli.main import run; run()"
        given = [raster, "--model", "tree-crowns", "-o", tmp_path / "out.gpkg", "--overwrite"]
        done = subprocess.run(
            [sys.executable, "-c", code, "segment", *given, "--json", *options],
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        return (json.loads(done.stdout) if done.returncode == 0 else None), done.stderr

    return run


def test_webgpu_finds_what_the_cpu_finds(segment):
    (gpu, _), (cpu, _) = (segment("--device", name) for name in ("webgpu", "cpu"))

    assert gpu["device"] == "webgpu" and cpu["count"] > 10
    assert gpu["classes"]["crown"] == pytest.approx(cpu["classes"]["crown"], rel=1e-4)


def test_auto_leaves_a_slower_gpu_and_remembers(segment):
    for before in ("", RIGGED.format("1 / 0")):
        figures, log = segment(before=before)
        assert figures["device"] == "cpu"
        assert "no faster than the CPU" in log


def test_auto_takes_a_faster_gpu_and_remembers(segment):
    for speed in ("1 + (type(b).__name__ == 'BatchedBackend')", "1 / 0"):
        assert segment(before=RIGGED.format(speed))[0]["device"] == "webgpu"


def test_without_a_driver_auto_takes_the_cpu_and_webgpu_says_why_not(segment, tmp_path):
    assert segment(driver=tmp_path / "none.json")[0]["device"] == "cpu"
    figures, log = segment("--device", "webgpu", driver=tmp_path / "none.json")
    assert figures is None and "GPU cannot be used: WebGPU did not start" in log
