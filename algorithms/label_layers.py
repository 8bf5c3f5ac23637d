"""The algorithm that creates the layers in which a user draws labels. It needs no worker."""

import time
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsDefaultValue,
    QgsEditorWidgetSetup,
    QgsExpression,
    QgsField,
    QgsFields,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
    QgsProcessingUtils,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QMetaType

from ..errors import OutputError
from ..jobs.labelled import AREAS_LAYER, CLASS_FIELD, LABELS_LAYER
from ..jobs.parameters import LAYER_SEPARATOR
from ..jobs.places import data_folder
from ..jobs.request import OutputLayer
from .base import TussockAlgorithm
from .files import file_stem, layer_names, new_table
from .loading import load_on_completion
from .styles import apply_style, categorise

_LAYERS = (
    OutputLayer(LABELS_LAYER, "LABELS", "Labels"),
    OutputLayer("prompts", "PROMPTS", "Clicks", "point"),
    OutputLayer(AREAS_LAYER, "AREAS", "Labelled areas"),
)
_HELP = """Create the layers in which to mark examples for a model of your own, ready to edit.

In 'Labelled areas', draw a few small areas that are typical of the site, bare ground included.
Then mark every object inside them, about fifty in all: draw its outline in 'Labels', or put one
point on it in 'Clicks' and let Tussock outline it. An object left out is taught as background."""


class LabelLayersAlgorithm(TussockAlgorithm):
    def __init__(self) -> None:
        super().__init__("labels", "Create label layers", "Train", _HELP)

    def createInstance(self) -> "LabelLayersAlgorithm":
        return LabelLayersAlgorithm()

    def initAlgorithm(self, _configuration: Any = None) -> None:
        raster = QgsProcessingParameterRasterLayer("INPUT", "Orthomosaic")
        raster.setHelp("The imagery to label. The layers get its CRS.")
        classes = QgsProcessingParameterString("CLASSES", "Classes, separated by commas", "plant")
        classes.setHelp("The kinds of object to tell apart, such as: shrub, cushion.")
        output = QgsProcessingParameterFileDestination(
            "OUTPUT", "Label file", "GeoPackage (*.gpkg)"
        )
        output.setHelp(
            "Labels are never temporary: without a file name they are saved beside the project, "
            "or else in Tussock's data folder."
        )
        for parameter in (raster, classes, output):
            self.addParameter(parameter)
        for layer in _LAYERS:
            self.addOutput(QgsProcessingOutputVectorLayer(layer.qgis_name, layer.label))

    def prepareAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, _feedback: object
    ) -> bool:
        raster = self.parameterAsRasterLayer(parameters, "INPUT", context)
        self._crs, self._subject = raster.crs(), raster.name()
        home = context.project() and context.project().homePath()
        self._home = Path(home) if home else data_folder() / "labels"
        return True

    def processAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> dict[str, Any]:
        names = self.parameterAsString(parameters, "CLASSES", context).split(",")
        classes = list(dict.fromkeys(filter(None, map(str.strip, names))))
        if not classes:
            raise QgsProcessingException("Name at least one class, such as 'shrub'.")
        path = self._path(Path(self.parameterAsFileOutput(parameters, "OUTPUT", context)), context)
        results = {"OUTPUT": str(path)}
        for rank, layer in enumerate(_LAYERS):
            _create(path, layer, self._crs)
            source = results[layer.qgis_name] = f"{path}{LAYER_SEPARATOR}{layer.name}"
            if context.project():
                title = f"{layer.label} – {self._subject}"
                finish = partial(_make_editable, kind=layer.name, classes=classes)
                load_on_completion(context, source, context.project(), layer, title, -rank, finish)
        feedback.pushInfo(f"The label layers are in {path}.")
        return results

    def _path(self, chosen: Path, context: QgsProcessingContext) -> Path:
        if chosen.is_relative_to(QgsProcessingUtils.tempFolder(context)):
            moment = time.strftime("%Y-%m-%d-%H%M%S")
            chosen = self._home / f"{file_stem(self._subject)}-labels-{moment}.gpkg"
        if chosen.suffix.lower() != ".gpkg":
            raise QgsProcessingException(f"The label file must end in .gpkg, unlike {chosen.name}.")
        try:
            chosen.parent.mkdir(parents=True, exist_ok=True)
            present = {name.lower() for name in layer_names(chosen)} if chosen.exists() else set()
        except (OSError, RuntimeError) as error:
            raise QgsProcessingException(f"Could not use {chosen}: {error}") from None
        if present & {layer.name for layer in _LAYERS}:
            raise QgsProcessingException(
                f"{chosen} holds labels already, and they are never replaced. Add its layers to "
                "the project to go on with them, or choose another file."
            )
        return chosen


def _create(path: Path, layer: OutputLayer, crs: QgsCoordinateReferenceSystem) -> None:
    fields = QgsFields()
    if layer.name != AREAS_LAYER:
        fields.append(QgsField(CLASS_FIELD, QMetaType.Type.QString))
    shape = Qgis.WkbType.Point if layer.geometry == "point" else Qgis.WkbType.MultiPolygon
    try:
        new_table(path, layer.name, fields, shape, crs)
    except OutputError as error:
        raise QgsProcessingException(str(error)) from None


def _make_editable(layer: QgsVectorLayer, kind: str, classes: list[str]) -> None:
    apply_style(layer, kind)
    form = layer.editFormConfig()
    layer.setEditorWidgetSetup(layer.fields().indexOf("fid"), QgsEditorWidgetSetup("Hidden", {}))
    if kind != AREAS_LAYER:
        categorise(layer, CLASS_FIELD, classes)
        index = layer.fields().indexOf(CLASS_FIELD)
        choices = {"map": [{name: name} for name in classes]}
        layer.setEditorWidgetSetup(index, QgsEditorWidgetSetup("ValueMap", choices))
        form.setReuseLastValue(index, True)
        if len(classes) == 1:
            only = QgsDefaultValue(QgsExpression.quotedString(classes[0]))
            layer.setDefaultValueDefinition(index, only)
    if kind == AREAS_LAYER or len(classes) == 1:
        form.setSuppress(Qgis.AttributeFormSuppression.On)  # There is nothing to ask.
    layer.setEditFormConfig(form)
    layer.startEditing()
