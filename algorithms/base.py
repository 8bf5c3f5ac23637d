"""What all of Tussock's algorithms have in common."""

import html

from qgis.core import Qgis, QgsApplication, QgsProcessingAlgorithm, QgsProcessingParameterDefinition
from qgis.PyQt.QtGui import QIcon

from ..jobs.places import PACKAGE_FOLDER

RESOURCES = PACKAGE_FOLDER / "resources"


def icon_path(name: str) -> str:
    path = RESOURCES / "icons" / f"{name}.svg"
    return str(path if path.exists() else path.with_stem("tussock"))


def icon(name: str) -> QIcon:
    return QIcon(icon_path(name))


def _is_advanced(definition: QgsProcessingParameterDefinition) -> bool:
    return bool(definition.flags() & Qgis.ProcessingParameterFlag.Advanced)


class TussockAlgorithm(QgsProcessingAlgorithm):
    def __init__(self, name: str, title: str, group: str, description: str) -> None:
        super().__init__()
        self._name, self._title, self._group = name, title, group
        self._paragraphs = [" ".join(part.split()) for part in description.split("\n\n")]

    def name(self) -> str:
        return self._name

    def displayName(self) -> str:
        return self._title

    def group(self) -> str:
        return self._group

    def groupId(self) -> str:
        return self._group.lower().replace(" ", "")

    def icon(self) -> QIcon:
        return icon(self._name)

    def svgIconPath(self) -> str:
        return icon_path(self._name)

    def tags(self) -> list[str]:
        return ["tussock", "drone", "orthomosaic", "vegetation", self._name]

    def shortDescription(self) -> str:
        return self._paragraphs[0]

    def shortHelpString(self) -> str:
        if QgsApplication.platform() == "qgis_process":  # It lists the rest by itself.
            return "\n\n".join(self._paragraphs[1:])
        paragraphs = [html.escape(text, quote=False) for text in self._paragraphs]
        paragraphs += [
            f"<b>{html.escape(one.description())}</b>: {html.escape(one.help(), quote=False)}"
            for one in sorted(self.parameterDefinitions(), key=_is_advanced)
            if one.help()
        ]
        return "\n".join(paragraphs)  # QGIS makes a paragraph of each line.
