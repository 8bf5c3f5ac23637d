"""The two algorithms that must work before there is a worker."""

import platform
from typing import Any

from osgeo import gdal
from qgis.core import Qgis
from qgis.PyQt.QtCore import QT_VERSION_STR

from .. import __version__
from ..jobs.feedback import Feedback, Result
from ..jobs.places import PACKAGE_FOLDER
from ..runtime.install import setup
from ..runtime.pythons import find_runtime
from .job import JobAlgorithm


class SetupAlgorithm(JobAlgorithm):
    def initAlgorithm(self, _configuration: Any = None) -> None:
        super().initAlgorithm()
        if runtime := find_runtime():  # So that an update drops nothing by an oversight.
            self.parameterDefinition("TRAINING").setGuiDefaultValueOverride(runtime.training)
            self.parameterDefinition("CUDA").setGuiDefaultValueOverride(runtime.cuda)
            self.parameterDefinition("WEBGPU").setGuiDefaultValueOverride(runtime.webgpu)

    def check_ready(self, feedback: Feedback) -> None:
        pass

    def carry_out(self, request: Any, feedback: Feedback) -> Result:
        return setup(request, feedback, self._proxies)


class DoctorAlgorithm(JobAlgorithm):
    def check_ready(self, feedback: Feedback) -> None:
        runtime = find_runtime()
        facts = {
            "Plugin": f"{__version__} in {PACKAGE_FOLDER}",
            "QGIS": f"{Qgis.version()} on {platform.platform()}, with Qt {QT_VERSION_STR}, "
            f"GDAL {gdal.__version__} and Python {platform.python_version()}",
            "Proxy": "set in QGIS" if self._proxies else "none set in QGIS",
            "Runtime": f"{runtime.python} ({runtime.origin})" if runtime else "none",
        }
        for name, fact in facts.items():
            feedback.info(f"{name}: {fact}")
        super().check_ready(feedback)
