"""The dialog's field for a model: a list of the known ones, and a button for any other file."""

from typing import Any

from qgis.core import QgsProcessingParameterDefinition, QgsProcessingParameters
from qgis.gui import (
    QgsAbstractProcessingParameterWidgetWrapper,
    QgsProcessingParameterWidgetFactoryInterface,
)
from qgis.PyQt.QtWidgets import QComboBox, QFileDialog, QHBoxLayout, QToolButton, QWidget

from ..jobs.places import known_models
from .forms import MODEL_WIDGET


class _ModelList(QComboBox):
    def __init__(self) -> None:
        super().__init__()
        self.setEditable(True)
        self.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.lineEdit().setPlaceholderText("Choose a model, or an .onnx file")
        self._fill()

    def _fill(self) -> None:
        chosen = self.currentText()
        self.clear()
        self.addItems(list(known_models()))
        self.setCurrentIndex(self.findText(chosen))
        self.setEditText(chosen)

    def showPopup(self) -> None:
        self._fill()  # A model may have been trained since the dialog opened.
        super().showPopup()


class _ModelWrapper(QgsAbstractProcessingParameterWidgetWrapper):
    def createWidget(self) -> QWidget:
        self._list = _ModelList()
        self._list.editTextChanged.connect(lambda: self.widgetValueHasChanged.emit(self))
        browse = QToolButton()
        browse.setText("…")
        browse.clicked.connect(self._browse)
        widget = QWidget()
        widget.setToolTip(self.parameterDefinition().toolTip())
        row = QHBoxLayout(widget)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self._list, 1)
        row.addWidget(browse)
        return widget

    def _browse(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self._list, "Choose a model", "", "Models (*.onnx)")
        if file:
            self._list.setEditText(file)

    def setWidgetValue(self, value: Any, context: Any) -> None:
        definition = self.parameterDefinition()
        self._list.setEditText(
            QgsProcessingParameters.parameterAsString(definition, value, context)
        )

    def widgetValue(self) -> str | None:
        return self._list.currentText().strip() or None


class ModelWidgetFactory(QgsProcessingParameterWidgetFactoryInterface):
    def parameterType(self) -> str:
        return MODEL_WIDGET

    def createWidgetWrapper(
        self, parameter: QgsProcessingParameterDefinition, dialog_type: Any
    ) -> _ModelWrapper:
        return _ModelWrapper(parameter, dialog_type)
