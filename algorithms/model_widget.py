"""The dialog's field for a model: a list of the known ones, and a button for any other file."""

from typing import Any

from processing.gui.wrappers import WidgetWrapper
from qgis.gui import QgsGui
from qgis.PyQt.QtWidgets import QComboBox, QFileDialog, QHBoxLayout, QToolButton, QWidget

from ..jobs.places import known_models


class _ModelList(QComboBox):
    def __init__(self) -> None:
        super().__init__()
        self.setEditable(True)
        self.setMinimumContentsLength(14)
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


class ModelWrapper(WidgetWrapper):
    """Widgets from QGIS's newer registry lose their Python half, so this is of the older kind."""

    def __new__(cls, parameter: Any, dialog: Any, *_: int) -> Any:
        if not hasattr(dialog, "childId"):
            return super().__new__(cls)
        # In the model designer, QGIS's own widget can also link to another step's output.
        return QgsGui.processingGuiRegistry().createModelerParameterWidget(
            dialog.model, dialog.childId, parameter, dialog.context
        )

    def createWidget(self) -> QWidget:
        self._list = _ModelList()
        browse = QToolButton()
        browse.setText("…")
        browse.clicked.connect(self._browse)
        widget = QWidget()
        row = QHBoxLayout(widget)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self._list, 1)
        row.addWidget(browse)
        return widget

    def _browse(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self._list, "Choose a model", "", "Models (*.onnx)")
        if file:
            self._list.setEditText(file)

    def setValue(self, value: Any) -> None:
        self._list.setEditText(str(value or ""))

    def value(self) -> str | None:
        return self._list.currentText().strip() or None
