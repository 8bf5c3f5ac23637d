"""Bring the layers of a job's GeoPackage to wherever Processing was asked to put them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsDataSourceUri,
    QgsFeatureSink,
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProperty,
    QgsVectorLayer,
)

from ..errors import InputError, OutputError
from ..jobs.parameters import LAYER_SEPARATOR, split_layer
from ..jobs.request import OutputLayer
from .files import copy_layer, file_stem, layer_names
from .loading import load_on_completion


def destination_text(value: Any, context: QgsProcessingContext) -> str:
    """Return where an output is to go, or nothing if it is skipped."""
    if isinstance(value, QgsProcessingOutputLayerDefinition):
        value = value.sink
    if isinstance(value, QgsProperty):
        value = value.valueAsString(context.expressionContext())[0]
    return str(value or "")


@dataclass(frozen=True)
class _Destination:
    layer: OutputLayer
    text: str
    """Empty where the output was skipped."""
    project: Any = None
    title: str = ""
    appends: bool = False

    @classmethod
    def of(cls, layer: OutputLayer, value: Any, context: QgsProcessingContext) -> "_Destination":
        details: tuple[Any, ...] = ()
        if isinstance(value, QgsProcessingOutputLayerDefinition):
            details = (value.destinationProject, value.destinationName, value.useRemapping())
        return cls(layer, destination_text(value, context), *details)

    @property
    def temporary(self) -> bool:
        return self.text == QgsProcessing.TEMPORARY_OUTPUT or self.text.startswith("memory:")

    @property
    def place(self) -> tuple[Path, str | None]:
        """Its file, and its table where one is named."""
        if self.text.startswith("ogr:"):
            uri = QgsDataSourceUri(self.text.removeprefix("ogr:"))
            return Path(uri.database() or self.text.removeprefix("ogr:")), uri.table() or None
        path, table = split_layer(self.text)
        return Path(path).absolute(), table

    @property
    def in_geopackage(self) -> bool:
        return self.place[0].suffix.lower() == ".gpkg" and not (self.temporary or self.appends)


class LayerOutputs:
    def __init__(
        self,
        layers: Sequence[OutputLayer],
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        subject: str,
    ) -> None:
        self._parameters, self._context, self._subject = parameters, context, subject
        self._all = [_Destination.of(one, parameters.get(one.qgis_name), context) for one in layers]
        main = self._all[0]
        self._direct = main.in_geopackage and main.place[1] is None
        temporary = QgsProcessingUtils.generateTempFilename(f"{file_stem(subject)}.gpkg", context)
        self.geopackage = main.place[0] if self._direct else Path(temporary)
        """What the worker writes."""

    @property
    def wanted(self) -> bool:
        return any(one.text for one in self._all)

    @property
    def files(self) -> set[Path]:
        return {one.place[0] for one in self._all if one.text and not one.temporary}

    def check(self, inputs: Sequence[tuple[Path, str | None]]) -> None:
        """Refuse, before any work is done, to write over an input or over another output."""
        taken = list(inputs)
        if self._direct and any(_same(self.geopackage, file) for file, _ in inputs):
            raise InputError(f"{self.geopackage} is also an input. Choose another file.")
        for one in self._all:
            if not one.text or one.temporary:
                continue
            file, table = one.place
            table = table or (one.layer.name if one.in_geopackage else None)
            for other_file, other_table in taken:
                apart = table and other_table and table.lower() != other_table.lower()
                if _same(file, other_file) and not apart:
                    raise InputError(
                        f"'{one.layer.label}' would replace an input or another output in "
                        f"{file}. Choose another file."
                    )
            taken.append((file, table))

    def deliver(self, algorithm: Any, written: Sequence[str]) -> dict[str, str]:
        """Return the algorithm's results, and have QGIS load those that the user wants to see."""
        first = layer_names(self.geopackage)[0]
        results = {}
        for rank, one in enumerate(self._all):
            if one.layer.name not in written:
                continue
            title = f"{one.layer.label} – {self._subject}"
            try:
                result = self._deliver(one, algorithm, title)
            except (RuntimeError, OSError, QgsProcessingException) as error:
                raise OutputError(
                    f"Could not write {one.text}: {error}. The result is not lost: until QGIS "
                    f"closes, it is in {self.geopackage}."
                ) from error
            if one.project is not None and one.text:
                load_on_completion(
                    self._context, result, one.project, one.layer, one.title or title, -rank
                )
            whole_file = rank == 0 and self._direct and first == one.layer.name
            results[one.layer.qgis_name] = str(self.geopackage) if whole_file else result
        return results

    def _deliver(self, one: _Destination, algorithm: Any, title: str) -> str:
        source = f"{self.geopackage}{LAYER_SEPARATOR}{one.layer.name}"
        if not one.text:
            return source
        if one.in_geopackage:
            file, table = one.place[0], one.place[1] or one.layer.name
            if not (_same(file, self.geopackage) and table == one.layer.name):
                copy_layer(self.geopackage, one.layer.name, file, table)
            return f"{file}{LAYER_SEPARATOR}{table}"
        layer = QgsVectorLayer(source, title, "ogr")
        if one.temporary:
            # Unlike a memory layer, this keeps its metadata and its neighbours for the next step.
            self._context.temporaryLayerStore().addMapLayer(layer)
            return layer.id()
        sink, result = algorithm.parameterAsSink(
            self._parameters,
            one.layer.qgis_name,
            self._context,
            layer.fields(),
            layer.wkbType(),
            layer.crs(),
            QgsFeatureSink.SinkFlag.RegeneratePrimaryKey,
        )
        if not sink.addFeatures(layer.getFeatures(), QgsFeatureSink.Flag.FastInsert):
            raise OSError(sink.lastError())
        sink.flushBuffer()
        return result


def _same(one: Path, other: Path) -> bool:
    return one.resolve() == other.resolve()
