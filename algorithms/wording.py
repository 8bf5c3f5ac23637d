"""The worker's messages name command-line options. In QGIS they should name its parameters."""

import re

from qgis.core import QgsApplication

from ..jobs.request import Request
from .forms import processing_name, shown_parameters

# An option, and the placeholder for its value if one follows.
_OPTION = re.compile(r"(?<![^\s(])--([a-z][a-z-]*)(?: [A-Z]{4,}\b)?")


def reword(message: str, job: type[Request]) -> str:
    shown = shown_parameters(job)

    def caption(option: re.Match[str]) -> str:
        field = option[1].replace("-", "_")
        if field not in shown:
            return option[0]
        if QgsApplication.platform() == "qgis_process":
            return processing_name(field, shown[field])
        return f"'{shown[field].label.partition(' (')[0]}'"

    reworded = _OPTION.sub(caption, message)
    return re.sub(r"('[^']+') \((?:in QGIS, )?\1\)", r"\1", reworded)  # Some name it both ways.
