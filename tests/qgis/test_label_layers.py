from pathlib import Path

import processing
import pytest
from processing_kit import CRS, column, ground, opened
from qgis.core import (
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProject,
    QgsVectorLayerUtils,
)

from tussock.algorithms.vectors import VectorInput


@pytest.fixture
def drawn(files, home):
    """The label layers in the project, with one unsaved outline."""
    settings = {"INPUT": files.discs, "CLASSES": "shrub's ", "OUTPUT": "TEMPORARY_OUTPUT"}
    result = processing.runAndLoadResults("tussock:labels", settings)
    assert Path(result["OUTPUT"]).is_relative_to(home), "labels must not be temporary"
    layers = {one.name().split(" –")[0]: one for one in QgsProject.instance().mapLayers().values()}
    outline = QgsGeometry.fromRect(ground(0, 0, 9, 9))
    assert layers["Labels"].addFeature(QgsVectorLayerUtils.createFeature(layers["Labels"], outline))
    return layers


def test_the_layers_are_ready_to_edit(drawn):
    assert set(drawn) == {"Labels", "Clicks", "Labelled areas"}
    assert all(one.isEditable() and one.crs().authid() == CRS for one in drawn.values())
    assert column(drawn["Labels"], "class") == ["shrub's"]


def test_unsaved_labels_reach_a_job_that_finds_them_beside_the_clicks(drawn, tmp_path):
    context = QgsProcessingContext()
    context.setProject(QgsProject.instance())
    source = VectorInput(drawn["Clicks"], drawn["Clicks"].id(), context).source(tmp_path)
    assert column(source.replace("=prompts", "=labels"), "class") == ["shrub's"]


def test_labels_are_never_replaced(drawn, files):
    assert drawn["Labels"].commitChanges()
    path = drawn["Labels"].source().split("|")[0]
    with pytest.raises(QgsProcessingException, match="never replaced"):
        processing.run("tussock:labels", {"INPUT": files.discs, "OUTPUT": path})
    assert opened(f"{path}|layername=labels").featureCount() == 1
