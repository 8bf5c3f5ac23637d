"""Segment RASTER with MODEL in Deepness, without a desktop. Runs in QGIS's Python.

The settings come from Deepness's own panel, so they are its defaults and the model's metadata.
"""

import json
import sys
from configparser import ConfigParser
from pathlib import Path

import deepness
from qgis.core import QgsApplication, QgsProject, QgsRasterLayer, QgsVectorLayer
from qgis.gui import QgsMapCanvas


def segment(raster: str, model: str) -> int:
    # The panel's module builds widgets, which needs a running application.
    from deepness.deepness_dockwidget import DeepnessDockWidget
    from deepness.processing.map_processor.map_processor_segmentation import (
        MapProcessorSegmentation,
    )

    project = QgsProject.instance()
    layer = project.addMapLayer(QgsRasterLayer(raster, "mosaic"))
    panel = DeepnessDockWidget(iface=None)
    panel.comboBox_processedAreaSelection.setCurrentText("Entire layer")
    panel.lineEdit_modelPath.setText(model)
    panel._load_model_and_display_info()
    panel._load_default_model_parameters()
    settings = panel.get_inference_parameters()
    print(settings)
    task = MapProcessorSegmentation(
        settings, rlayer=layer, vlayer_mask=None, map_canvas=QgsMapCanvas()
    )
    # The public `run` would swallow a failure.
    task._run().gui_delegate()
    return sum(
        found.featureCount()
        for found in project.mapLayers().values()
        if isinstance(found, QgsVectorLayer) and found.name() != "background"
    )


if __name__ == "__main__":
    application = QgsApplication([], True)
    application.initQgis()
    about = ConfigParser()
    about.read(Path(deepness.__file__).with_name("metadata.txt"), encoding="utf-8")
    objects = segment(*sys.argv[1:])
    print(json.dumps({"name": f"Deepness {about['general']['version']}", "objects": objects}))
    application.exitQgis()
