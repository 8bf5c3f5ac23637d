"""Processing's parameter values as those of a request."""

from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsRectangle,
)

from ..errors import InputError
from ..jobs.parameters import OUTPUT_KINDS, Kind, Parameter
from ..jobs.request import Request
from .forms import (
    FILE,
    KEYWORD,
    MORE,
    WHOLE_FOLDER,
    is_single_raster,
    processing_name,
    shown_parameters,
)
from .rasters import RasterInput, layer_settings
from .vectors import VectorInput


def is_verbatim(described: Parameter, value: Any) -> bool:
    """Tell whether a script gave, in place of the usual value, another that the job reads."""
    if described.kind is Kind.CHOICE:  # qgis_process offers a choice's number too.
        return str(value) in map(str, range(len(described.choices)))
    if not isinstance(value, str) or not value:
        return False
    if described.kind is Kind.RASTER:
        return described.many and Path(value).is_dir()
    return bool(described.keyword and value == described.keyword[0]) or bool(
        described.or_file and (Path(value).is_dir() or value.endswith((".json", ".yaml")))
    )


class Inputs:
    """Made on the layers' own thread. It keeps what it needs of them, for `values` to use later."""

    def __init__(
        self,
        algorithm: Any,
        job: type[Request],
        parameters: dict[str, Any],
        context: QgsProcessingContext,
    ) -> None:
        self._algorithm, self._parameters, self._context = algorithm, parameters, context
        self._job = job
        self.rasters: list[RasterInput] = []
        self.vectors: list[VectorInput] = []
        self._extent: QgsRectangle | None = None
        shown = shown_parameters(job).items()
        self._values = {
            field: self._read(processing_name(field, described), described)
            for field, described in sorted(shown, key=lambda item: item[1].kind is Kind.EXTENT)
            if described.kind not in OUTPUT_KINDS
        }

    @property
    def subject(self) -> str:
        """The name of what the job works on."""
        layers: list[RasterInput | VectorInput] = [*self.rasters, *self.vectors]
        return layers[0].name.rpartition(" – ")[2] if layers else self._job.command

    def values(self, scratch: Path, feedback: QgsProcessingFeedback) -> dict[str, Any]:
        """Return the request's values. What the worker cannot read is copied to `scratch`."""
        values = {
            field: self._resolved(value, scratch, feedback) for field, value in self._values.items()
        }
        for field, setting in layer_settings(self.rasters).items():
            if field in self._job.parameters() and not values.get(field):
                feedback.pushInfo(f"Using the layer's own setting for {field}.")
                values[field] = setting
        return values

    def _resolved(self, value: Any, scratch: Path, feedback: QgsProcessingFeedback) -> Any:
        if isinstance(value, list):
            return [self._resolved(one, scratch, feedback) for one in value]
        if isinstance(value, VectorInput):
            return value.source(scratch)
        if isinstance(value, RasterInput):
            resolution = self._values.get("resolution")
            return value.source(scratch, partial(self._wanted, value.crs), resolution, feedback)
        return value

    def _wanted(self, crs: QgsCoordinateReferenceSystem) -> QgsRectangle | None:
        """Return the part of a raster that the job can need."""
        if self._extent is not None or not self.vectors:
            return self._extent
        covered = QgsRectangle()
        for vector in self.vectors:
            covered.combineExtentWith(vector.extent(crs))
        return None if covered.isNull() else covered

    def _get(self, conversion: str, name: str, *options: Any) -> Any:
        convert = getattr(self._algorithm, f"parameterAs{conversion}")
        return convert(self._parameters, name, self._context, *options)

    def _read(self, name: str, described: Parameter) -> Any:
        kind, raw = described.kind, self._parameters.get(name)
        if is_verbatim(described, raw):
            return described.choices[int(str(raw))] if kind is Kind.CHOICE else raw
        if described.keyword and self._get("Boolean", name + KEYWORD):
            if raw:
                raise InputError(
                    f"Choose '{described.label}' or tick '{described.keyword[1]}', but not both."
                )
            return described.keyword[0]
        if described.or_file and (file := self._get("File", name + FILE)):
            return file
        if kind is Kind.RASTER:
            return self._read_rasters(name, described)
        if kind is Kind.VECTOR:
            return self._read_vectors(name, described)
        if kind is Kind.FLAG:
            return self._get("Boolean", name)
        if kind is Kind.EXTENT:
            return self._read_extent(name)
        if kind is Kind.CRS:
            return self._get("Crs", name).toWkt() or None
        if not described.many:
            return self._get("String", name) or None
        if kind is Kind.FILE:
            return self._get("FileList", name)
        if isinstance(raw, list | tuple):
            return list(raw)
        text = self._get("String", name).replace(";", ",")
        return [part.strip() for part in text.split(",") if part.strip()]

    def _read_rasters(self, name: str, described: Parameter) -> Any:
        if not is_single_raster(described):
            layers = self._get("LayerList", name)
        else:
            layers = [self._get("RasterLayer", name)]
            layers += self._get("LayerList", name + MORE) if described.many else []
        rasters = list({one.source(): RasterInput(one) for one in layers if one}.values())
        self.rasters += rasters
        if not described.many:
            return rasters[0] if rasters else None
        if rasters and is_single_raster(described) and self._get("Boolean", name + WHOLE_FOLDER):
            if not all(raster.file for raster in rasters):
                raise InputError("Only a layer that is a file has a folder of images.")
            return sorted({str(raster.file.parent) for raster in rasters if raster.file})
        return rasters

    def _read_vectors(self, name: str, described: Parameter) -> Any:
        vector = partial(VectorInput, context=self._context)
        if described.many:
            vectors = [vector(layer, layer) for layer in self._get("LayerList", name)]
        else:
            raw = self._parameters.get(name)
            layer = self._get("VectorLayer", name) or VectorInput.layer_of(raw, self._context)
            vectors = [vector(layer, raw)] if layer is not None else []
        self.vectors += vectors
        return vectors if described.many else next(iter(vectors), None)

    def _read_extent(self, name: str) -> tuple[float, ...] | None:
        crs = self.rasters[0].crs if self.rasters else QgsCoordinateReferenceSystem()
        box = self._get("Extent", name, crs)
        if box.isNull():
            return None
        self._extent = box
        return box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()
