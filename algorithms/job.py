"""The algorithm that is generated from a job's request."""

import inspect
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingUtils,
)

from ..errors import SetupError, TussockError
from ..jobs.feedback import Feedback, Result
from ..jobs.parameters import OUTPUT_KINDS, Kind
from ..jobs.request import Request
from ..runtime.pythons import Runtime, find_runtime, missing_modules
from ..runtime.worker import run_in_worker
from .base import TussockAlgorithm
from .destinations import LayerOutputs, destination_text
from .feedback import ProcessingFeedback
from .forms import definitions, processing_name, shown_parameters
from .inputs import Inputs, is_verbatim
from .loading import reload_layers
from .proxies import proxy_variables
from .suggestions import suggest_layers
from .wording import reword

SUMMARY = "SUMMARY"


class JobAlgorithm(TussockAlgorithm):
    def __init__(self, job: type[Request]) -> None:
        super().__init__(job.command, job.title, job.group, inspect.getdoc(job) or "")
        self._job = job
        self._written: set[Path] = set()

    def createInstance(self) -> "JobAlgorithm":
        return type(self)(self._job)

    def initAlgorithm(self, _configuration: Any = None) -> None:
        for definition in definitions(self._job):
            self.addParameter(definition)
        suggest_layers(self, self._job)
        for name, caption in self._job.figures.items():
            self.addOutput(QgsProcessingOutputNumber(name.upper(), caption))
        self.addOutput(QgsProcessingOutputString(SUMMARY, "Summary"))

    def checkParameterValues(
        self, parameters: dict[str, Any], context: QgsProcessingContext
    ) -> tuple[bool, str]:
        verbatim = {
            name
            for field, described in shown_parameters(self._job).items()
            if is_verbatim(described, parameters.get(name := processing_name(field, described)))
        }
        for definition in self.parameterDefinitions():
            value = parameters.get(definition.name())
            if definition.name() in verbatim or definition.checkValueIsAcceptable(value, context):
                continue
            caption = f"'{definition.description()}' ({definition.name()})"
            problem = f"cannot use {value}" if value or value == 0 else "is required"
            if definition.type() in ("raster", "source", "multilayer") and value:
                problem += ": it does not exist, or QGIS cannot open it as that kind of layer"
            return False, f"{caption} {problem}. {definition.help()}"
        return True, ""

    def prepareAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, _feedback: object
    ) -> bool:
        self._proxies = proxy_variables()
        self._inputs: Inputs | TussockError
        try:
            self._inputs = Inputs(self, self._job, parameters, context)
        except TussockError as error:
            self._inputs = error  # Raised here, its message would not reach a script.
        return True

    def processAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> dict[str, Any]:
        try:
            if isinstance(self._inputs, TussockError):
                raise self._inputs
            return self._process(self._inputs, parameters, context, feedback)
        except TussockError as error:
            message = reword(str(error), self._job)
        finally:
            del self._inputs  # Lets go of the files that it holds open.
        # Raised afresh, since QGIS never frees an exception, nor the layers in its traceback.
        raise QgsProcessingException(message)

    def postProcessAlgorithm(self, context: QgsProcessingContext, _: object) -> dict[str, Any]:
        if context.project() and context.project().thread() is context.thread():
            reload_layers(context.project(), self._written)
        return {}

    def _process(
        self,
        inputs: Inputs,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> dict[str, Any]:
        messages = ProcessingFeedback(feedback, partial(reword, job=self._job))
        self.check_ready(messages)
        layers = None
        if self._job.layers:
            layers = LayerOutputs(self._job.layers, parameters, context, inputs.subject)
            read = [(one.file, one.table) for one in inputs.vectors if one.file]
            layers.check([*read, *((one.file, None) for one in inputs.rasters if one.file)])
        outputs, results = self._output_paths(layers, parameters, context)
        with tempfile.TemporaryDirectory(
            dir=QgsProcessingUtils.tempFolder(context), ignore_cleanup_errors=True
        ) as scratch:
            values = inputs.values(Path(scratch), feedback)
            request = self._job(**values, **outputs, overwrite=True)
            result = self.carry_out(request, messages)
        if layers and layers.wanted:
            results |= layers.deliver(self, request.written_layers())
            self._written = layers.files
        feedback.setProgress(100)
        messages.show_tables(result.summary)
        figures = {name.upper(): result.values.get(name) for name in self._job.figures}
        return {**results, **figures, SUMMARY: reword(result.summary, self._job)}

    def _output_paths(
        self, layers: LayerOutputs | None, parameters: dict[str, Any], context: QgsProcessingContext
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return where the worker is to write, by the request's names and by Processing's."""
        outputs, results = {}, {}
        for field, described in shown_parameters(self._job).items():
            name = processing_name(field, described)
            if described.kind is Kind.GEOPACKAGE_OUT:
                outputs[field] = layers.geopackage if layers and layers.wanted else None
            elif described.kind in OUTPUT_KINDS and destination_text(parameters.get(name), context):
                is_layer = described.kind is Kind.RASTER_OUT
                convert = self.parameterAsOutputLayer if is_layer else self.parameterAsFileOutput
                outputs[field] = results[name] = convert(parameters, name, context)
        return outputs, results

    def check_ready(self, feedback: Feedback) -> None:
        """Say what is missing before any time is spent on the inputs."""
        runtime = find_runtime()
        if runtime and not runtime.lacks_extra(self._job.extra):
            self._runtime: Runtime = runtime
            if runtime.outdated:
                feedback.warning(
                    "This version of Tussock has newer packages: run 'Set up Tussock'."
                )
            return
        training = self._job.extra == "training"
        lacking = "PyTorch" if runtime else ", ".join(missing_modules()) or "a newer Python"
        reason = f"'{self.displayName()}' needs packages that are not installed yet ({lacking})."
        choices = {"TRAINING": training, "CUDA": bool(runtime and runtime.cuda)}
        self.provider().setup_needed.emit(reason, choices)
        raise SetupError(
            f"{reason} Run 'Set up Tussock' (tussock:setup) once"
            f"{', with training ticked (TRAINING=true)' if training else ''}: it is in the "
            "Processing Toolbox, and in the menu Plugins > Tussock."
        )

    def carry_out(self, request: Any, feedback: Feedback) -> Result:
        return run_in_worker(request, self._runtime, feedback, self._proxies)
