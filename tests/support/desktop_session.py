"""Run by `qgis --code`: uses the plugin in the real desktop, and writes down what it saw."""

import json
import os
import sys
import traceback
from pathlib import Path

import processing
import qgis.utils
from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog
from processing.modeler.ModelerParametersDialog import ModelerParametersDialog
from qgis.core import QgsApplication, QgsProject
from qgis.PyQt.QtCore import QEventLoop, QTimer
from qgis.PyQt.QtWidgets import QComboBox, QMenu, QPushButton, QTextEdit

PLAN = json.loads(os.environ["DESKTOP_PLAN"])
iface = qgis.utils.iface
registry = QgsApplication.processingRegistry()


def run_and_wait(dialog, finished):
    loop, timer = QEventLoop(), QTimer()
    timer.timeout.connect(lambda: finished(log_of(dialog)) and loop.quit())
    timer.start(50)
    dialog.show()
    dialog.runButton().click()
    loop.exec()


def log_of(dialog):
    return dialog.findChild(QTextEdit, "txtLog").toPlainText()


def layer_names():
    return [layer.name() for layer in QgsProject.instance().layerTreeRoot().layerOrder()]


def first_run():
    offer = iface.messageBar().findChild(QPushButton).text()
    os.environ["TUSSOCK_PYTHON"] = PLAN["python"]
    return offer


def dialogs():
    names = [one.id() for one in registry.providerById("tussock").algorithms()]
    return {
        name: len(processing.createAlgorithmDialog(name).mainWidget().wrappers) for name in names
    }


def toolbox():
    iface.addRasterLayer(PLAN["raster"], "discs")
    dialog = processing.createAlgorithmDialog("tussock:segment")
    models = dialog.mainWidget().wrappers["MODEL"].widget.findChild(QComboBox)
    offered = [models.itemText(row) for row in range(models.count())]
    models.setCurrentIndex(offered.index("probe"))
    run_and_wait(dialog, lambda log: "' finished" in log)
    plots = processing.createAlgorithmDialog("tussock:plots").createProcessingParameters()
    suggested = QgsProject.instance().mapLayer(plots["INPUT"]).name()
    return {"models": offered, "layers": layer_names(), "suggested": suggested}


def batch():
    dialog = BatchAlgorithmDialog(registry.createAlgorithmById("tussock:segment"))
    panel = dialog.mainWidget()
    rows = [
        {
            panel.PARAMETERS: {"INPUT": PLAN["raster"], "MODEL": model},
            panel.OUTPUTS: {"OUTPUT": f"{PLAN['folder']}/row-{row}.gpkg"},
        }
        for row, model in enumerate(["probe", "no-such-model", "probe"])
    ]
    panel.load_batch_file_3_40_version({panel.ROWS: rows})
    run_and_wait(dialog, lambda log: "Batch execution completed" in log)
    return log_of(dialog)


def designer():
    model = registry.createAlgorithmById("tussock:Segment and summarise")
    step = ModelerParametersDialog(model.childAlgorithm("segment").algorithm(), model, "segment")
    return step.createAlgorithm().parameterSources()["MODEL"][0].parameterName()


def unloading():
    def has_menu():
        menus = [action.menu() for action in iface.pluginMenu().actions()]
        return any(isinstance(menu, QMenu) and menu.title() == "Tussock" for menu in menus)

    before = has_menu()
    qgis.utils.unloadPlugin("any_name")
    return [before, has_menu(), registry.providerById("tussock") is not None]


def main():
    steps = (first_run, dialogs, toolbox, batch, designer, unloading)
    seen = {step.__name__: step() for step in steps}
    Path(PLAN["folder"], "seen.json").write_text(json.dumps(seen))
    os._exit(0)


def fail(*error):
    """Stop at an error, which QGIS would show in a dialog and wait."""
    traceback.print_exception(*error, file=sys.__stderr__)
    os._exit(1)


sys.excepthook = fail
QTimer.singleShot(0, main)
