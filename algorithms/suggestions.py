"""Open a dialog with the layers that the user most likely means already chosen."""

from typing import Any

from qgis.core import QgsApplication, QgsMapLayer, QgsProject, QgsRasterLayer
from qgis.PyQt.QtCore import QThread

from ..jobs.labelled import AREAS_LAYER, LABELS_LAYER
from ..jobs.parameters import split_layer
from ..jobs.request import Request
from .forms import processing_name, shown_parameters

_IMAGERY_FIELDS = ("rasters", "images")
_TABLES = {
    "labels": ("outlines", LABELS_LAYER),
    "areas": (AREAS_LAYER,),
    "prompts": ("prompts",),
    "objects": ("objects",),
    "polygons": ("objects",),
    "quadrats": ("quadrats",),
}
"""By a request's field, the names of the tables that suit it, the best first."""


def suggest_layers(algorithm: Any, job: type[Request]) -> None:
    if QThread.currentThread() is not QgsApplication.instance().thread():
        return
    layers = QgsProject.instance().layerTreeRoot().layerOrder()
    for field, described in shown_parameters(job).items():
        if field in _IMAGERY_FIELDS:
            suitable = list(filter(_is_orthomosaic, layers))
        else:
            suitable = [
                layer
                for table in _TABLES.get(field, ())
                for layer in layers
                if layer.providerType() == "ogr" and split_layer(layer.source())[1] == table
            ]
        if suitable:
            definition = algorithm.parameterDefinition(processing_name(field, described))
            definition.setGuiDefaultValueOverride(suitable[0].id())


def _is_orthomosaic(layer: QgsMapLayer) -> bool:
    """Tell it from a base map, an elevation model or a probability raster."""
    return isinstance(layer, QgsRasterLayer) and layer.bandCount() >= 3
