"""Every job's request. Standard library only, because QGIS reads these too."""

from .accelerate import Accelerate
from .assess import Assess
from .change import Change
from .installation import Doctor, Setup
from .measure import Measure
from .model_tools import Explain, Export
from .outline import Outline
from .plots import Plots
from .quadrats import Estimate, Sample, Validate
from .report import Report
from .request import Request
from .segment import Segment
from .train import Train

_REQUESTS: list[type[Request]] = [
    Segment,
    Train,
    Outline,
    Accelerate,
    Export,
    Explain,
    Measure,
    Plots,
    Assess,
    Sample,
    Estimate,
    Validate,
    Change,
    Report,
    Setup,
    Doctor,
]
JOBS = {request.command: request for request in _REQUESTS}
