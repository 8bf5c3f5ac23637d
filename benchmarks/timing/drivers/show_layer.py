"""Open, style and draw a result as the plugin does. Runs in QGIS's Python: LAYER PICTURE."""

import json
import sys
import time

from qgis.core import QgsApplication, QgsMapRendererParallelJob, QgsMapSettings, QgsVectorLayer
from qgis.PyQt.QtCore import QSize

from tussock.algorithms.styles import apply_style


def main(path: str, picture: str) -> None:
    started = time.perf_counter()
    layer = QgsVectorLayer(f"{path}|layername=objects", "objects", "ogr")
    apply_style(layer, "objects")
    extent = layer.extent()
    seconds = {"Opening and styling": time.perf_counter() - started}
    for name, share in [("Drawing a hundredth", 0.1), ("Drawing all", 1)]:
        settings = QgsMapSettings()
        settings.setLayers([layer])
        settings.setDestinationCrs(layer.crs())
        settings.setOutputSize(QSize(1600, 1000))
        settings.setExtent(extent.scaled(share))
        job, started = QgsMapRendererParallelJob(settings), time.perf_counter()
        job.start()
        job.waitForFinished()
        seconds[name] = time.perf_counter() - started
    job.renderedImage().save(picture)
    print(json.dumps(seconds))


if __name__ == "__main__":
    application = QgsApplication([], False)
    application.initQgis()
    main(*sys.argv[1:])
    application.exitQgis()
