import json
import shutil
from pathlib import Path

import processing
import pytest
from processing_kit import DISC_AREAS, GSD, column, ground, opened, recorded, rectangles
from qgis.core import QgsProcessingException, QgsProject, QgsRasterLayer, QgsVectorLayer

from tussock.algorithms.files import copy_layer, layer_names


def test_a_geopackage_holds_objects_then_surveyed_with_their_metadata(survey):
    assert layer_names(Path(survey)) == ["objects", "surveyed"]
    assert column(survey, "area_m2") == pytest.approx(DISC_AREAS, rel=0.02)
    assert "probe" in json.dumps(json.loads(recorded(survey, "objects")))


def test_temporary_outputs_are_layers_and_figures_are_numbers(segment):
    result = segment(SURVEYED="TEMPORARY_OUTPUT", DEVICE="cpu")
    assert result["OUTPUT"].featureCount() == result["COUNT"] == 5
    whole = pytest.approx(400 * 520 * GSD**2, rel=0.01)
    assert column(result["SURVEYED"], "area_m2") == [whole]
    assert result["SURVEYED_M2"] == whole


def test_other_formats_and_named_tables(segment, survey, tmp_path):
    existing = tmp_path / "site.gpkg"
    copy_layer(Path(survey), "objects", existing, "last year")
    result = segment(
        OUTPUT=f"ogr:dbname='{existing}' table=\"this year\" (geom)",
        SURVEYED=str(tmp_path / "ground.shp"),
    )
    assert layer_names(existing) == ["last year", "this year"]
    assert opened(result["OUTPUT"]).featureCount() == 5
    assert recorded(existing, "this year")
    assert opened(tmp_path / "ground.shp").featureCount() == 1


def test_a_rerun_keeps_other_layers_and_updates_the_project(segment, survey, tmp_path):
    output = Path(shutil.copy(survey, tmp_path))
    copy_layer(Path(survey), "surveyed", output, "fence")
    shown = QgsProject.instance().addMapLayer(opened(f"{output}|layername=objects"))
    assert shown.featureCount() == 5
    result = segment(OUTPUT=str(output), MIN_AREA=1)
    assert set(layer_names(output)) == {"objects", "surveyed", "fence"}
    assert opened(result["OUTPUT"]).featureCount() == shown.featureCount() == 2


def test_an_earlier_review_layer_stays_but_is_no_result(segment, survey, tmp_path):
    output = Path(shutil.copy(survey, tmp_path))
    copy_layer(Path(survey), "surveyed", output, "review")
    result = segment(OUTPUT=str(output))
    assert layer_names(output) == ["objects", "surveyed", "review"]
    assert not result.get("REVIEW")


def test_an_output_never_replaces_an_input(segment, survey, tmp_path):
    mask = str(tmp_path / "mask.geojson")
    processing.run("native:savefeatures", {"INPUT": rectangles(ground(0, 0, 9, 9)), "OUTPUT": mask})
    with pytest.raises(QgsProcessingException, match="would replace an input"):
        segment(MASK=mask, OUTPUT=mask)
    assert column(mask, "name") == ["plot 0"]


def test_an_output_that_cannot_be_written_says_where_the_result_is(segment, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(QgsProcessingException, match=r"not lost.*discs\.gpkg"):
        segment(OUTPUT=str(tmp_path / "file" / "objects.geojson"))


def test_finding_nothing_gives_all_the_fields(segment, survey, tmp_path):
    result = segment(EXTENT=ground(400, 10, 500, 100), OUTPUT=str(tmp_path / "none.fgb"))
    assert result["COUNT"] == 0
    assert set(opened(result["OUTPUT"]).fields().names()) >= {"class", "area_m2", "truncated"}


def test_results_join_the_project_named_and_styled(segment):
    segment(
        runner=processing.runAndLoadResults,
        SURVEYED="TEMPORARY_OUTPUT",
        PROBABILITY="TEMPORARY_OUTPUT",
    )
    layers = {layer.name(): layer for layer in QgsProject.instance().mapLayers().values()}
    objects = layers["Objects – discs"]
    assert [one.label() for one in objects.renderer().categories()] == ["shrub", "other"]
    assert objects.attributeAliases()["area_m2"] == "Area (m²)"
    assert objects.editorWidgetSetup(objects.fields().indexOf("area_m2")).config()["Precision"] == 4
    assert isinstance(layers["Surveyed ground – discs"], QgsVectorLayer)
    assert sum(isinstance(layer, QgsRasterLayer) for layer in layers.values()) == 1
