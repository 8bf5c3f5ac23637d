"""Algorithms whose models join the model list."""

import time
from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingUtils

from ..jobs.feedback import Feedback, Result
from ..jobs.places import keep_model
from .job import JobAlgorithm


class ModelMakingAlgorithm(JobAlgorithm):
    def carry_out(self, request: Any, feedback: Feedback) -> Result:
        result = super().carry_out(request, feedback)
        model: Path = request.output
        temporary = model.is_relative_to(QgsProcessingUtils.tempFolder())
        try:
            name = keep_model(model, time.strftime("trained-%Y-%m-%d-%H%M") if temporary else None)
        except OSError as error:
            feedback.warning(f"The model is in {model}, but could not join the list: {error}")
            return result
        return Result(f"{result.summary}\nIt is in the model list as '{name}'.", result.values)
