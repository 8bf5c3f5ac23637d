"""Settings for reading labelled imagery, shared by every job that learns from it."""

from dataclasses import dataclass

from .imagery import ImageryRequest
from .parameters import Kind, parameter, resolution_parameter

ALL_AREAS = "all"
CLASS_FIELD = "class"
LABELS_LAYER = "labels"
PROMPTS_LAYER = "prompts"
AREAS_LAYER = "areas"


@dataclass(frozen=True, kw_only=True)
class LabelledRequest(ImageryRequest):
    images: tuple[str, ...] = parameter(
        Kind.RASTER,
        "Orthomosaic",
        "The imagery that was labelled; only these images are used. Label formats that name "
        "their images find them without it.",
        (),
        many=True,
    )
    labels: str = parameter(
        Kind.VECTOR,
        "Labels",
        "A layer with one polygon per object. Or a COCO or LabelMe file, a YOLO data.yaml, or a "
        "folder of LabelMe files, YOLO labels or masks.",
        or_file="COCO, LabelMe or YOLO file",
    )
    areas: str | None = parameter(
        Kind.VECTOR,
        "Labelled areas",
        "Polygons around the ground on which every object was drawn, or the word 'all'. Needed "
        "with a layer of labels, because an object left out would be taught as background.",
        None,
        geometry="polygon",
        keyword=(ALL_AREAS, "Every object in the imagery is drawn"),
    )
    class_field: str | None = parameter(
        Kind.FIELD,
        "Class field",
        "The field that holds each object's class. By default the field named 'class'; without "
        "one, all objects are of one class.",
        None,
        parent="labels",
    )
    resolution: float | None = resolution_parameter("it follows from the labels' sizes")
    validation_share: float = parameter(
        Kind.NUMBER,
        "Share for validation",
        "About this share of the objects is kept out of training, to score the model on.",
        0.2,
        minimum=0.05,
        maximum=0.5,
        advanced=True,
    )
    validation_images: tuple[str, ...] = parameter(
        Kind.RASTER,
        "Validation images",
        "Score the model on these images, instead of on a share of the labelled ground.",
        (),
        many=True,
        advanced=True,
    )
    rectangles: bool = parameter(
        Kind.FLAG,
        "The objects are rectangles",
        "Take boxes as true outlines. Without it, labels that are boxes are refused.",
        False,
        advanced=True,
    )
