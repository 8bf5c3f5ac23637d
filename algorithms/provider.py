"""The provider: one algorithm for each job."""

from qgis.core import QgsApplication, QgsProcessingModelAlgorithm, QgsProcessingProvider
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtGui import QIcon

from .. import __version__
from ..jobs import JOBS
from .base import RESOURCES, icon, icon_path
from .forms import MODEL_WIDGET
from .installation import DoctorAlgorithm, SetupAlgorithm
from .job import JobAlgorithm
from .label_layers import LabelLayersAlgorithm
from .training import ModelMakingAlgorithm

EXAMPLE_MODEL = "Segment and summarise"
_SPECIAL = {
    "setup": SetupAlgorithm,
    "doctor": DoctorAlgorithm,
    "train": ModelMakingAlgorithm,
    "accelerate": ModelMakingAlgorithm,
}


class TussockProvider(QgsProcessingProvider):
    setup_needed = pyqtSignal(str, dict)
    """Carries the reason, and the choices that the setup dialog should open with."""

    def id(self) -> str:
        return "tussock"

    def name(self) -> str:
        return "Tussock"

    def versionInfo(self) -> str:
        return __version__

    def icon(self) -> QIcon:
        return icon("tussock")

    def svgIconPath(self) -> str:
        return icon_path("tussock")

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["tif"]

    def loadAlgorithms(self) -> None:
        for command, job in JOBS.items():
            if job.in_qgis:
                self.addAlgorithm(_SPECIAL.get(command, JobAlgorithm)(job))
        self.addAlgorithm(LabelLayersAlgorithm())
        if QgsApplication.processingRegistry().providerById(self.id()):
            example = QgsProcessingModelAlgorithm()
            if example.fromFile(str(RESOURCES / "segment-and-summarise.model3")):
                example.parameterDefinition("MODEL").setMetadata(MODEL_WIDGET)
                self.addAlgorithm(example)
