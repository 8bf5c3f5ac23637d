"""What the tests inside QGIS share. QGIS lacks the worker's packages, so the worker makes files."""

import http.server
import math
import os
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

from osgeo import gdal
from qgis.core import (
    QgsFeature,
    QgsGeometry,
    QgsProcessingFeedback,
    QgsRectangle,
    QgsVectorLayer,
)

import tussock
from tussock.runtime.variables import isolated_variables

CHECKOUT = Path(tussock.__file__).resolve().parent
WORKER = Path(os.environ["TUSSOCK_PYTHON"])
WEST, NORTH, GSD, CRS = 500_000, 4_319_000, 0.03, "EPSG:32647"
DISC_AREAS = [math.pi * (radius * GSD) ** 2 for radius in (6, 9, 12, 20, 30)]
"""Those of `probe.DISCS`, smallest first."""


def in_worker(code, *arguments):
    """Run Python code where `probe` and `tussock` can be imported."""
    folders = [Path(tussock.__file__).parent.parent, Path(__file__).parent]
    variables = isolated_variables(WORKER, {}) | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    subprocess.run([WORKER, "-P", "-c", code, *arguments], env=variables, check=True)


def ground(left, top, right, bottom):
    """Return a rectangle that is given in pixels of the disc raster."""
    return QgsRectangle(
        WEST + left * GSD, NORTH - bottom * GSD, WEST + right * GSD, NORTH - top * GSD
    )


def rectangles(*boxes, name="rectangles"):
    layer = QgsVectorLayer(f"Polygon?crs={CRS}&field=name:string", name, "memory")
    for number, box in enumerate(boxes):
        feature = QgsFeature(layer.fields())
        feature.setGeometry(QgsGeometry.fromRect(box))
        feature["name"] = f"plot {number}"
        layer.dataProvider().addFeature(feature)
    return layer


def opened(result):
    layer = result if isinstance(result, QgsVectorLayer) else QgsVectorLayer(str(result), "result")
    assert layer.isValid(), result
    return layer


def column(result, field):
    return sorted(feature[field] for feature in opened(result).getFeatures())


def recorded(path, table):
    dataset = gdal.OpenEx(str(path))
    return dataset.GetLayerByName(table).GetMetadataItem("TUSSOCK")


def processes_mentioning(text):
    listing = subprocess.run(["ps", "-axww", "-o", "pid=,args="], capture_output=True, text=True)
    return [int(line.split()[0]) for line in listing.stdout.splitlines() if text in line]


@contextmanager
def serving(handler):
    """Serve HTTP on this machine, and yield the port."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


class Listener(QgsProcessingFeedback):
    """Calls `react` with each stage of progress."""

    def __init__(self, react=lambda stage: None):
        super().__init__()
        self.react, self.stages = react, []

    def setProgressText(self, text):  # noqa: N802
        self.stages.append(text)
        self.react(text)
