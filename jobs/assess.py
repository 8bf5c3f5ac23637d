"""The request to score results against reference outlines."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from . import survey
from .parameters import Kind, parameter
from .request import OutputLayer, Request


@dataclass(frozen=True, kw_only=True)
class Assess(Request):
    """Score one or more results against outlines that you trust.

    Gives precision, recall and F1 by object, also by size and score; IoU and the other area
    metrics; mask mAP; and a layer of hits, misses and false alarms. Several results are compared
    tile by tile with a paired Wilcoxon test.

    Use labels that the model was not trained on, or the scores will flatter it.
    """

    command = "assess"
    title = "Assess accuracy"
    group = "Check"
    function = "analysis.assess:assess"
    layers = (
        OutputLayer("outcomes", "OUTPUT", "Hits, misses and false alarms"),
        OutputLayer("accuracy", "ACCURACY", "Accuracy", "none"),
    )
    figures: ClassVar[dict[str, str]] = {
        "precision": "Object precision",
        "recall": "Object recall",
        "f1": "Object F1",
        "iou": "Area IoU",
    }

    objects: tuple[str, ...] = survey.objects_parameter(
        "Results", "The objects to score. Give several layers to compare them.", many=True
    )
    reference: str = parameter(
        Kind.VECTOR, "Reference outlines", "The true objects.", geometry="polygon"
    )
    areas: str = parameter(
        Kind.VECTOR,
        "Labelled areas",
        "Polygons inside which every object has a reference outline, or 'all' if that holds for "
        "the whole survey.",
        geometry="polygon",
        keyword=("all", "Everything is labelled"),
    )
    surveyed: str | None = survey.surveyed_parameter()
    class_field: str | None = survey.class_parameter("objects")
    reference_class_field: str | None = survey.class_parameter(
        "reference", "Class field of the reference"
    )
    ignore_classes: bool = survey.ignore_classes_parameter()
    iou: float = parameter(
        Kind.NUMBER,
        "IoU of a hit",
        "A prediction is a hit if it overlaps a reference outline by this share of their union.",
        0.5,
        minimum=0.01,
        maximum=1,
        advanced=True,
    )
    tile_size: float | None = parameter(
        Kind.NUMBER,
        "Tile size (m)",
        "Results are compared on tiles of this size. By default the labelled areas are the tiles "
        "if there are ten or more; otherwise they are cut into about fifty.",
        None,
        minimum=0.01,
        advanced=True,
    )
    layer_crs: str | None = survey.layer_crs_parameter()
    output: Path | None = survey.geopackage_parameter("Hits, misses and false alarms", False)
    table: Path | None = survey.table_parameter()
    report: Path | None = survey.report_parameter()
