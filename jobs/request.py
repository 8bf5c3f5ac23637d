"""The base of every job: a typed request that knows the function which carries it out."""

import importlib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

from ..errors import InputError, OutputError, SetupError
from .feedback import Feedback, Result
from .parameters import OUTPUT_KINDS, SOURCE_KINDS, Kind, Parameter, parameter, split_layer


@dataclass(frozen=True)
class OutputLayer:
    """A layer of a job's GeoPackage, and the Processing output that carries it."""

    name: str
    qgis_name: str
    label: str
    geometry: str = "polygon"
    """One of polygon, point and none."""
    advanced: bool = False
    """Written only when an advanced setting asks for it."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """A subclass's docstring is the job's help; its first line is the summary."""

    command: ClassVar[str]
    title: ClassVar[str]
    group: ClassVar[str]
    function: ClassVar[str]
    """As "package.module:name". It takes (request, feedback) and returns a `Result`."""
    layers: ClassVar[tuple[OutputLayer, ...]] = ()
    """The layers of the GeoPackage output, the main one first."""
    figures: ClassVar[dict[str, str]] = {}
    """The numbers among the result's values that Processing offers as outputs, with captions."""
    extra: ClassVar[str | None] = None
    """The pip extra that the job needs."""
    in_qgis: ClassVar[bool] = True

    overwrite: bool = parameter(
        Kind.FLAG, "Overwrite", "Replace outputs that exist already.", False, in_qgis=False
    )

    def __post_init__(self) -> None:
        for name, described in self.parameters().items():
            object.__setattr__(self, name, described.checked(getattr(self, name)))

    @classmethod
    def parameters(cls) -> dict[str, Parameter]:
        return {field.name: field.metadata["parameter"] for field in fields(cls)}

    @classmethod
    def call(cls, *values: Any, feedback: Feedback | None = None, **named: Any) -> Result:
        """Run the job, with the command line's positional arguments and options."""
        positional = [name for name, one in cls.parameters().items() if one.positional]
        if len(values) > len(positional):
            raise TypeError(f"{cls.command}() takes only {', '.join(positional)} by position")
        return cls(**dict(zip(positional, values, strict=False)), **named).run(feedback)

    def run(self, feedback: Feedback | None = None) -> Result:
        self._check_outputs()
        module, name = self.function.split(":")
        try:
            function = getattr(importlib.import_module(f"..{module}", __package__), name)
        except ModuleNotFoundError as error:
            package = f"tussock[{self.extra}]" if self.extra else "tussock"
            raise SetupError(
                f"'{self.command}' needs the package {error.name}, which is not installed. In "
                f"QGIS, run 'Set up Tussock'; elsewhere, install {package} with pip."
            ) from error
        result: Result = function(self, feedback or Feedback())
        return result

    def written_layers(self) -> list[str]:
        """Any other layer of the output is left from earlier, and is no result of this request."""
        return [layer.name for layer in self.layers]

    def input_files(self) -> list[Path]:
        return [Path(split_layer(str(value))[0]) for value in self._values_of(SOURCE_KINDS)]

    def _values_of(self, kinds: set[Kind]) -> list[Any]:
        values: list[Any] = []
        for name, described in self.parameters().items():
            value = getattr(self, name)
            if described.kind in kinds and value is not None:
                values += value if described.many else [value]
        return values

    def _check_outputs(self) -> None:
        outputs: list[Path] = self._values_of(OUTPUT_KINDS - {Kind.FOLDER_OUT})
        if len({output.resolve() for output in outputs}) < len(outputs):
            raise InputError("Two outputs have the same file name. Give each its own.")
        inputs = [path for path in self.input_files() if path.exists()]
        for output in filter(Path.exists, outputs):
            if any(output.samefile(path) for path in inputs):
                raise InputError(f"{output} is also an input. Choose another file for the output.")
            if output.is_dir():
                raise OutputError(f"{output} is a folder. Give the name of a file.")
            if not self.overwrite:
                raise OutputError(f"{output} exists. Choose another name, or add --overwrite.")
