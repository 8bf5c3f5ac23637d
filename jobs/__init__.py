"""Every job's request. Standard library only, because QGIS reads these too."""

from .installation import Doctor, Setup
from .model_tools import Explain, Export
from .outline import Outline
from .request import Request
from .segment import Segment

_REQUESTS: list[type[Request]] = [
    Segment,
    Outline,
    Export,
    Explain,
    Setup,
    Doctor,
]
JOBS = {request.command: request for request in _REQUESTS}
