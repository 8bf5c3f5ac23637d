from pathlib import Path

import processing
import pytest
from processing_kit import CRS, DISC_AREAS, GSD, column, ground, in_worker, opened, rectangles
from qgis.core import (
    QgsApplication,
    QgsProcessingException,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingOutputHtml,
)

from tussock.algorithms import styles
from tussock.algorithms.base import RESOURCES
from tussock.algorithms.provider import EXAMPLE_MODEL
from tussock.jobs import JOBS
from tussock.jobs.places import known_models

TEMPORARY = "TEMPORARY_OUTPUT"
COVER_PCT = 100 * sum(DISC_AREAS) / (400 * 520 * GSD**2)
COMMANDS = [name for name, job in JOBS.items() if job.in_qgis]


def run(name, **settings):
    return processing.run(f"tussock:{name}", {"OUTPUT": TEMPORARY} | settings)


def algorithm(name):
    return QgsApplication.processingRegistry().createAlgorithmById(f"tussock:{name}")


@pytest.mark.parametrize("name", [*COMMANDS, "labels"])
def test_each_has_help_and_an_icon(name):
    assert len(algorithm(name).shortHelpString()) > 100
    assert (RESOURCES / "icons" / f"{name}.svg").exists()


def test_the_example_model(files):
    result = processing.run(
        f"tussock:{EXAMPLE_MODEL}",
        {"INPUT": files.discs, "MODEL": files.model, "GRID": 6}
        | {"objects": TEMPORARY, "cover": TEMPORARY},
    )
    assert opened(result["objects"]).featureCount() == 5
    totals = opened(result["cover"]).getFeatures("class = 'all'")
    assert sum(cell["count"] for cell in totals) == 5


def test_plots_of_edited_objects_still_find_the_surveyed_ground(survey):
    objects = opened(f"{survey}|layername=objects")
    objects.startEditing()
    objects.deleteFeatures([one.id() for one in objects.getFeatures("area_m2 > 2")])
    result = run("plots", INPUT=objects, PLOTS=rectangles(ground(-100, 0, 520, 400)))
    objects.rollBack()
    assert result["COUNT"] == 4
    expected = COVER_PCT * sum(DISC_AREAS[:4]) / sum(DISC_AREAS)
    assert result["COVER_PCT"] == pytest.approx(expected, rel=0.02)


def test_measure_takes_a_memory_layer():
    result = run("measure", INPUT=rectangles(ground(0, 0, 100, 200)))
    assert column(result["OUTPUT"], "area_m2") == [pytest.approx(18, rel=0.002)]
    assert column(result["OUTPUT"], "name") == ["plot 0"]


def test_assess_and_its_page(survey):
    filtered = opened(f"{survey}|layername=objects|subset=area_m2 > 1")
    settings = {"REFERENCE": survey, "AREAS": "all", "ACCURACY": TEMPORARY, "REPORT": TEMPORARY}
    result = run("assess", INPUT=[filtered], **settings)
    assert (result["PRECISION"], result["RECALL"]) == (1, 0.4)
    assert not result["ACCURACY"].isSpatial()
    assert "<html" in Path(result["REPORT"]).read_text()
    assert isinstance(algorithm("assess").outputDefinition("REPORT"), QgsProcessingOutputHtml)


def test_a_tick_and_a_layer_for_one_setting_are_refused(survey):
    with pytest.raises(QgsProcessingException, match="not both"):
        run("assess", INPUT=[survey], REFERENCE=survey, AREAS=survey, AREAS_ALL=True)


def test_change(survey):
    assert run("change", INPUT=survey, AFTER=survey)["KEPT"] == 5


def test_report(survey, files):
    assert (
        "data:image" in Path(run("report", INPUT=survey, IMAGES=files.discs)["OUTPUT"]).read_text()
    )


def test_sample_then_estimate(survey):
    quadrats = run("sample", INPUT=survey, NUMBER=20, SIZE=2)["OUTPUT"]
    quadrats.startEditing()
    for one in quadrats.getFeatures():
        quadrats.changeAttributeValue(one.id(), quadrats.fields().indexOf("checked"), True)
    result = run("estimate", INPUT=survey, QUADRATS=quadrats, REFERENCE=survey)
    assert result["COVER_PCT"] == pytest.approx(COVER_PCT, rel=0.03)


def test_validate_reads_a_table(survey, tmp_path):
    places = [(40, 50, 0), (128, 128, 3), (300, 241, 4), (450, 330, 1)]
    rows = [
        f"{ground(x, y, x, y).xMinimum()},{ground(x, y, x, y).yMinimum()},{DISC_AREAS[rank]}"
        for x, y, rank in places
    ]
    (tmp_path / "field.csv").write_text("\n".join(["x,y,cover_m2", *rows]))
    table = {"QUADRATS": str(tmp_path / "field.csv"), "QUADRAT_CRS": CRS, "QUADRAT_SIZE": 2}
    assert run("validate", INPUT=survey, **table)["COVER_R2"] > 0.99


def test_outline_reaches_its_weights(files, survey, tmp_path):
    with pytest.raises(QgsProcessingException, match=r"config\.json"):
        run("outline", INPUT=files.discs, PROMPTS=f"{survey}|layername=objects", SAM=str(tmp_path))


def test_accelerate_says_what_it_needs(files):
    with pytest.raises(QgsProcessingException, match=r"300|processor has no"):
        run("accelerate", MODEL="tree-crowns", IMAGES=files.discs)


def test_accelerate_gives_a_model_that_segments(tmp_path):
    scene = "import sys, pathlib; from tussock.training.scenes import write_practice_scene as w"
    in_worker(f"{scene}; w(pathlib.Path(sys.argv[1]), side=2400)", tmp_path)
    raster, output = str(tmp_path / "ortho.tif"), str(tmp_path / "fast.onnx")
    try:
        result = run("accelerate", MODEL="tree-crowns", IMAGES=raster, OUTPUT=output)
    except QgsProcessingException as error:
        if "processor has no" not in str(error):
            raise
        pytest.skip("this processor has neither bf16 nor VNNI")

    assert "differs from fp32" in result["SUMMARY"]
    assert run("segment", INPUT=raster, MODEL=result["OUTPUT"])["COUNT"] > 300


def test_large_results_get_hairlines(survey, monkeypatch):
    def width():
        layer = opened(survey)
        styles.apply_style(layer, "objects")
        category = layer.renderer().categories()[0]
        return category.symbol().symbolLayer(0).strokeWidth()

    assert width() > 0
    monkeypatch.setattr(styles, "MOST_WITH_WIDE_OUTLINES", 4)
    assert width() == 0


def test_a_trained_model_feeds_segment_and_joins_the_list(files, survey):
    source = QgsProcessingModelChildParameterSource
    labels = {"IMAGES": files.discs, "LABELS": f"{survey}|layername=objects", "AREAS_ALL": True}
    steps = {"train": labels | {"EPOCHS": 1}, "segment": {"INPUT": files.discs}}
    model = QgsProcessingModelAlgorithm("Train and segment")
    for name, settings in steps.items():
        step = QgsProcessingModelChildAlgorithm(f"tussock:{name}")
        step.setChildId(name)
        for key, value in settings.items():
            step.addParameterSources(key, [source.fromStaticValue(value)])
        if name == "segment":
            step.addParameterSources("MODEL", [source.fromChildOutput("train", "OUTPUT")])
        model.addChildAlgorithm(step)
    assert model.validate() == (True, [])
    results = processing.run(model, {})["CHILD_RESULTS"]
    assert results["segment"]["SURVEYED_M2"] > 0

    name = next(name for name in known_models() if name.startswith("trained-"))
    assert name in results["train"]["SUMMARY"]
