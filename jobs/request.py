"""The base of every job: a typed request that knows the function which carries it out."""

import importlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

from ..errors import DeviceError, InputError, OutputError, SetupError, TussockError
from .feedback import Feedback, Result
from .parameters import OUTPUT_KINDS, SOURCE_KINDS, Kind, Parameter, parameter, split_layer
from .places import known_models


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
        module, name = self.function.split(":")
        try:
            self._check_outputs()
            function = getattr(importlib.import_module(f"..{module}", __package__), name)
            result: Result = function(self, feedback or Feedback())
        except TussockError:
            raise
        except ImportError as error:
            package = f"tussock[{self.extra}]" if self.extra else "tussock"
            raise SetupError(
                f"'{self.command}' needs a package that is missing or does not load ({error}). In "
                f"QGIS, run 'Set up Tussock'; elsewhere, install {package} with pip."
            ) from error
        except MemoryError as error:
            raise DeviceError(
                "The computer ran out of memory. Close other programs, or work on a smaller area."
            ) from error
        except OSError as error:
            raise InputError(
                f"A file cannot be used ({error}). Check that it exists, that you may open it, "
                "and that the disk has room."
            ) from error
        return result

    def written_layers(self) -> list[str]:
        """Any other layer of the output is left from earlier, and is no result of this request."""
        return [layer.name for layer in self.layers]

    def input_files(self) -> list[Path]:
        files = [Path(split_layer(str(value))[0]) for value in self._values_of(SOURCE_KINDS)]
        models = self._values_of({Kind.MODEL})
        return files + [known_models().get(name) or Path(name).expanduser() for name in models]

    def protect(self, inputs: Iterable[Path]) -> None:
        """Refuse to write over any of these, such as the files behind a virtual raster."""
        outputs = list(filter(Path.exists, self._values_of(OUTPUT_KINDS - {Kind.FOLDER_OUT})))
        for path in filter(os.path.exists, inputs):
            for output in filter(path.samefile, outputs):
                raise InputError(f"{output} is also an input. Choose another file for the output.")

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
        self.protect(self.input_files())
        for output in filter(Path.exists, outputs):
            if output.is_dir():
                raise OutputError(f"{output} is a folder. Give the name of a file.")
            if not self.overwrite:
                raise OutputError(f"{output} exists. Choose another name, or add --overwrite.")
