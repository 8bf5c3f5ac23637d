"""What QGIS loads: the Processing provider and, on the desktop, a menu and the offer to set up."""

from functools import partial
from typing import Any

from qgis.core import Qgis, QgsApplication
from qgis.PyQt.QtWidgets import QMenu, QPushButton

from .algorithms.base import icon
from .algorithms.provider import EXAMPLE_MODEL, TussockProvider
from .runtime.pythons import find_runtime

_MENU = ("segment", "labels", "outline", "train", "setup", "doctor")


class TussockPlugin:
    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self._provider: Any = None
        self._offer: Any = None
        self._menu: Any = None

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = TussockProvider()
            QgsApplication.processingRegistry().addProvider(self._provider)
            # The example model can find its steps only once the provider is registered.
            self._provider.refreshAlgorithms()

    def initGui(self) -> None:
        self.initProcessing()
        self._add_menu()
        self._provider.setup_needed.connect(self._offer_setup)
        if find_runtime() is None:
            self._offer_setup("One more step: its packages are not installed yet.", {})

    def unload(self) -> None:
        if self._menu is not None:
            self._withdraw_offer()
            self._iface.pluginMenu().removeAction(self._menu.menuAction())
            self._menu.deleteLater()
        QgsApplication.processingRegistry().removeProvider(self._provider)
        self._provider = self._menu = None

    def _add_menu(self) -> None:
        self._menu = QMenu("Tussock", self._iface.pluginMenu())
        self._menu.setIcon(icon("tussock"))
        for algorithm in map(self._provider.algorithm, _MENU):
            action = self._menu.addAction(algorithm.icon(), f"{algorithm.displayName()}…")
            action.triggered.connect(partial(self._open_dialog, algorithm.id(), {}))
        self._menu.addSeparator()
        self._menu.addAction("Open the example model…").triggered.connect(self._open_example)
        self._iface.pluginMenu().addMenu(self._menu)

    def _offer_setup(self, reason: str, choices: dict[str, Any]) -> None:
        self._withdraw_offer()
        self._offer = self._iface.messageBar().createMessage("Tussock", reason)
        button = QPushButton("Set up Tussock…")
        button.clicked.connect(partial(self._accept_offer, choices))
        self._offer.layout().addWidget(button)
        self._iface.messageBar().pushWidget(self._offer, Qgis.MessageLevel.Info, 0)

    def _withdraw_offer(self) -> None:
        if self._offer in self._iface.messageBar().items():
            self._iface.messageBar().popWidget(self._offer)

    def _accept_offer(self, choices: dict[str, Any], *_: object) -> None:
        self._withdraw_offer()
        self._open_dialog("tussock:setup", choices)

    def _open_dialog(self, algorithm_id: str, choices: dict[str, Any], *_: object) -> None:
        import processing

        self._dialog = processing.createAlgorithmDialog(algorithm_id, choices)
        self._dialog.show()

    def _open_example(self, *_: object) -> None:
        from processing.modeler.ModelerDialog import ModelerDialog

        model = self._provider.algorithm(EXAMPLE_MODEL).create()
        model.setSourceFilePath("")  # Saving then asks for a file of the user's own.
        ModelerDialog.create(model).show()
