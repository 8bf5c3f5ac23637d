"""Add results to the project, named and styled."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingLayerPostProcessorInterface,
    QgsProcessingUtils,
    QgsProject,
    QgsVectorLayer,
)
from qgis.PyQt import sip

from ..jobs.parameters import split_layer
from ..jobs.request import OutputLayer
from .styles import apply_style


class _PostProcessor(QgsProcessingLayerPostProcessorInterface):
    # Without a reference from Python, QGIS would be left with the base class, which does nothing.
    alive: list["_PostProcessor"] = []  # noqa: RUF012

    def __init__(self, finish: Callable[[QgsVectorLayer], None]) -> None:
        super().__init__()
        self._finish = finish
        self.alive[:] = [self, *(one for one in self.alive if not sip.isdeleted(one))]

    def postProcessLayer(self, layer: QgsVectorLayer, *_: object) -> None:
        self._finish(layer)
        layer.triggerRepaint()


def load_on_completion(
    context: QgsProcessingContext,
    source: str,
    project: Any,
    output: OutputLayer,
    title: str,
    height: int,
    finish: Callable[[QgsVectorLayer], None] | None = None,
) -> None:
    """Layers of a greater `height` end up above the others."""
    hint = QgsProcessingUtils.LayerHint.Vector
    details = QgsProcessingContext.LayerDetails(title, project, output.qgis_name, hint)
    details.forceName = True
    details.layerSortKey = 100 + height
    context.addLayerToLoadOnCompletion(source, details)
    processor = _PostProcessor(finish or (lambda layer: apply_style(layer, output.name)))
    context.layerToLoadOnCompletionDetails(source).setPostProcessor(processor)


def reload_layers(project: QgsProject, files: set[Path]) -> None:
    """Make the project's layers show what has just been written to their files."""
    for layer in project.mapLayers().values():
        if layer.providerType() == "ogr" and Path(split_layer(layer.source())[0]) in files:
            layer.reload()
            layer.triggerRepaint()
