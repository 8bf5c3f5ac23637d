"""The doctor job: what is installed, and whether it works."""

import importlib
import importlib.metadata
import os
import platform
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import rasterio
from rasterio.transform import Affine

from .. import __version__
from ..errors import SetupError
from ..jobs import JOBS
from ..jobs.feedback import Feedback, Result
from ..jobs.installation import Doctor
from ..jobs.places import data_folder, known_models
from ..jobs.segment import Segment

_PACKAGES = (
    *("numpy", "onnxruntime", "onnxruntime-gpu", "onnxruntime-ep-webgpu", "openvino"),
    "opencv-python-headless",
    *("rasterio", "pyogrio", "pyproj", "shapely", "torch", "lightning", "timm", "transformers"),
)
_SIDE, _PIXEL_M = 512, 0.02


def doctor(request: Doctor, feedback: Feedback) -> Result:
    installed = {one.name.lower(): one.version for one in importlib.metadata.distributions()}
    facts = {
        "Tussock": __version__,
        "Python": f"{platform.python_version()} ({sys.executable})",
        "System": f"{platform.platform()}, {os.cpu_count()} cores",
        "Packages": ", ".join(f"{one} {installed[one]}" for one in _PACKAGES if one in installed),
        "GDAL": rasterio.__gdal_version__,
        "Providers": ", ".join(onnxruntime.get_available_providers()),
        "Data folder": str(data_folder()),
        "Models": ", ".join(known_models()),
    }
    report = "\n".join(f"{name}: {fact}" for name, fact in facts.items())
    try:
        _segment_test_image(request.device, feedback)
        _load_jobs(request.training)
    except Exception:
        feedback.info(report)  # A bug report needs it most when the test fails.
        raise
    checked = "Inference works, and training loads." if request.training else "Inference works."
    return Result(f"{report}\n{checked}", facts)


def _segment_test_image(device: str, feedback: Feedback) -> None:
    pixels = np.random.default_rng(0).integers(60, 180, (3, _SIDE, _SIDE), np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        image, output = Path(folder, "test.tif"), Path(folder, "test.gpkg")
        transform = Affine(_PIXEL_M, 0, 500_000, 0, -_PIXEL_M, 5_000_000)
        with rasterio.open(
            image, "w", "GTiff", _SIDE, _SIDE, 3, "EPSG:32633", transform, "uint8"
        ) as raster:
            raster.write(pixels)
        Segment.call(image, model="tree-crowns", output=output, device=device, feedback=feedback)


def _load_jobs(training: bool) -> None:
    extras = (None, "training") if training else (None,)
    try:
        for job in JOBS.values():
            if job.extra in extras:
                importlib.import_module(f"..{job.function.split(':')[0]}", __package__)
    except (ImportError, OSError) as error:
        raise SetupError(
            f"A package does not load: {error}. In QGIS, run 'Set up Tussock'; elsewhere, install "
            f"{'tussock[training]' if training else 'tussock'} with pip."
        ) from error
