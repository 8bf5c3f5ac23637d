"""The request to compare two surveys."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from . import survey
from .parameters import Kind, parameter
from .request import OutputLayer, Request


@dataclass(frozen=True, kw_only=True)
class Change(Request):
    """Follow each object from one survey to the next.

    Finds and removes the shift between the two dates, matches the objects, and gives each its
    change in area and a fate: kept, new, lost, split, merged or uncertain.

    A missed detection is not a death. An object without a partner is uncertain if its score or
    size is near the limit of detection, or if its ground was surveyed only once.
    """

    command = "change"
    title = "Change between two surveys"
    group = "Analyse"
    function = "analysis.change:change"
    layers = (OutputLayer("change", "OUTPUT", "Change"),)
    figures: ClassVar[dict[str, str]] = {
        "kept": "Objects kept",
        "new": "New objects",
        "lost": "Lost objects",
        "uncertain": "Uncertain objects",
        "shift_m": "Shift between the surveys (m)",
    }

    before: str = survey.objects_parameter("Earlier objects", "The first survey.")
    after: str = survey.objects_parameter(
        "Later objects", "The second survey. The result is in its CRS and position.", "AFTER"
    )
    surveyed_before: str | None = survey.surveyed_parameter("Earlier surveyed ground")
    surveyed_after: str | None = survey.surveyed_parameter("Later surveyed ground")
    allow_different: bool = parameter(
        Kind.FLAG,
        "Allow different models or settings",
        "Compare surveys that were not made in the same way. Differences between the methods "
        "will then look like change on the ground.",
        False,
    )
    max_shift: float = parameter(
        Kind.NUMBER,
        "Largest shift to look for (m)",
        "How far the two orthomosaics may be out of line. 0 takes them as aligned.",
        5.0,
        minimum=0,
        maximum=100,
        advanced=True,
    )
    sure_score: float | None = parameter(
        Kind.NUMBER,
        "Score of a sure object",
        "An object without a partner is uncertain below this score. By default, three tenths of "
        "the way from the lowest score that the survey accepts to 1.",
        None,
        minimum=0,
        maximum=1,
        advanced=True,
    )
    sure_area: float | None = parameter(
        Kind.NUMBER,
        "Area of a sure object (m²)",
        "An object without a partner is uncertain below this area. By default 1.5 times the "
        "smallest area that the survey accepts, and at least 16 pixels.",
        None,
        minimum=0,
        advanced=True,
    )
    class_field: str | None = survey.class_parameter("before")
    layer_crs: str | None = survey.layer_crs_parameter()
    output: Path = survey.geopackage_parameter("Change")
    table: Path | None = survey.table_parameter()
