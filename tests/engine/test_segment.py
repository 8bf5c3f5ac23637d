"""The segment job on real files, with real ONNX Runtime."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import probe
import pyogrio
import pyproj
import pytest
import rasterio
import rasterio.shutil
import shapely
from rasterio.transform import Affine

import tussock
from tussock.cli.main import main
from tussock.engine import journal
from tussock.engine.blocks import Task
from tussock.engine.vectors import Layer, read_layer, write_layer
from tussock.errors import DeviceError, InputError, OutputError, TussockError
from tussock.jobs.feedback import Feedback
from tussock.jobs.places import keep_model, known_models

FIELDS = "object_id class score area_m2 perimeter_m shape_index diameter_m truncated source"
GEOD = pyproj.Geod(ellps="WGS84")


@pytest.fixture
def model(tmp_path):
    return probe.write_probe(tmp_path / "probe.onnx", tile=128)


@pytest.fixture
def raster(tmp_path):
    return probe.write_discs(tmp_path / "ortho.tif")


@pytest.fixture
def run(raster, model, tmp_path):
    def segment(rasters=raster, **options):
        output = tmp_path / "out.gpkg"
        tussock.segment(
            rasters, **({"model": model, "output": output, "overwrite": True} | options)
        )
        return read_layer(str(output), "objects"), read_layer(str(output), "surveyed")

    return segment


def on_map(left, top, right, bottom):
    return shapely.box(*probe.TRANSFORM @ (left, bottom), *probe.TRANSFORM @ (right, top))


def test_layers_fields_and_record(run, tmp_path):
    objects, surveyed = run()

    assert list(pyogrio.list_layers(tmp_path / "out.gpkg")[:, 0]) == ["objects", "surveyed"]
    assert list(objects.fields) == FIELDS.split()
    assert sorted(objects.fields["area_m2"]) == pytest.approx(probe.disc_areas(), rel=0.01)
    assert objects.fields["shape_index"] == pytest.approx(1, abs=0.01)
    assert set(objects.fields["source"]) == {"ortho.tif"}
    assert surveyed.fields["area_m2"] == pytest.approx([400 * 520 * probe.GSD**2], rel=1e-3)
    assert objects.metadata["model"]["name"] == "probe"
    assert objects.metadata["version"] == tussock.__version__


@pytest.mark.parametrize(
    ("crs", "step"),
    [("EPSG:4326", 2.7e-7), ("EPSG:3857", 0.06), ("+proj=utm +zone=33 +units=us-ft", 0.0984)],
)
def test_measures_are_ground_metres_in_any_crs(run, tmp_path, crs, step):
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(15.5, 60)
    placed = {"crs": crs, "transform": Affine(step, 0, x, 0, -step, y)}
    objects, _ = run(probe.write_discs(tmp_path / "north.tif", **placed))

    in_degrees = objects.to_crs(pyproj.CRS(4326)).geometries
    area, perimeter = np.abs([GEOD.geometry_area_perimeter(one) for one in in_degrees]).T
    assert len(objects) == len(probe.DISCS)
    assert objects.fields["area_m2"] == pytest.approx(area, rel=1e-3)
    assert objects.fields["perimeter_m"] == pytest.approx(perimeter, rel=1e-4)


def test_finding_nothing_gives_an_empty_layer_with_all_fields(run, tmp_path):
    objects, surveyed = run(probe.write_discs(tmp_path / "bare.tif", discs=[]))
    assert (len(objects), list(objects.fields), len(surveyed)) == (0, FIELDS.split(), 1)


def test_a_mask_bounds_the_survey_but_cuts_no_object(run, tmp_path):
    everything, _ = run()
    mask = Layer(np.array([on_map(230, 90, 300, 241)]), {}, pyproj.CRS(probe.UTM))
    write_layer(tmp_path / "mask.gpkg", "mask", mask.to_crs(pyproj.CRS(4326)))
    objects, surveyed = run(mask=tmp_path / "mask.gpkg")

    same = everything.select(np.isin(everything.fields["object_id"], objects.fields["object_id"]))
    assert len(objects) == 2
    assert set(shapely.to_wkb(objects.geometries)) == set(shapely.to_wkb(same.geometries))
    assert surveyed.fields["area_m2"] == pytest.approx([70 * 151 * probe.GSD**2], rel=2e-3)


def test_a_long_edge_of_a_mask_stays_where_its_own_crs_has_it(run, tmp_path):
    to_degrees = pyproj.Transformer.from_crs(probe.UTM, 4326, always_xy=True)
    x, y = to_degrees.transform(*probe.TRANSFORM @ (260, 200))
    north = Layer(shapely.box([x - 0.1], y, x + 0.1, y + 0.1), {}, pyproj.CRS(4326))
    write_layer(tmp_path / "mask.gpkg", "mask", north)
    _, surveyed = run(mask=tmp_path / "mask.gpkg")
    assert surveyed.fields["area_m2"] == pytest.approx([200 * 520 * probe.GSD**2], rel=2e-3)


def test_a_mask_without_a_crs_is_in_the_rasters_and_one_in_a_wrong_crs_refused(run, tmp_path):
    mask, half = tmp_path / "mask.gpkg", np.array([on_map(0, 0, 520, 200)])
    write_layer(mask, "mask", Layer(half, {}, None))
    assert len(run(mask=mask)[0]) == 3
    write_layer(mask, "mask", Layer(half, {}, pyproj.CRS(4326)))
    with pytest.raises(InputError, match="do not fit its CRS"):
        run(mask=mask)


def test_rasters_in_different_crss_share_the_first_if_they_can(run, raster, tmp_path):
    south = Affine.translation(0, -4e6) @ probe.TRANSFORM
    near, far = (
        probe.write_discs(tmp_path / f"{code}.tif", crs=f"EPSG:{code}", transform=south)
        for code in (32648, 32602)
    )
    areas = run([raster, near])[0].fields["area_m2"]
    assert sorted(areas) == pytest.approx(sorted(2 * probe.disc_areas()), rel=0.01)
    with pytest.raises(InputError, match="too far"):
        run([raster, far])


def test_ground_without_any_imagery_is_no_survey(run, tmp_path):
    values = np.concatenate([probe.paint(probe.disc_cover()), np.zeros((1, 400, 520), np.uint8)])
    with pytest.raises(InputError, match="no imagery"):
        run(probe.write_raster(tmp_path / "a.tif", values, photometric="RGB", alpha="YES"))


def test_an_extent_off_the_imagery_is_refused(run):
    with pytest.raises(InputError, match="does not overlap"):
        run(extent=(0, 0, 10, 10))


def test_alpha_bounds_the_survey_and_marks_what_it_cuts(run, tmp_path):
    alpha = np.full((1, 400, 520), 255, np.uint8)
    alpha[:, :, 300:] = 0
    values = np.concatenate([probe.paint(probe.disc_cover()), alpha])
    objects, surveyed = run(
        probe.write_raster(tmp_path / "a.tif", values, photometric="RGB", alpha="YES")
    )

    cut = objects.select(objects.fields["truncated"])
    assert (len(objects), len(cut)) == (4, 1)
    assert cut.fields["area_m2"] == pytest.approx([np.pi * 0.9**2 / 2], rel=0.01)
    assert surveyed.fields["area_m2"] == pytest.approx([400 * 300 * probe.GSD**2], rel=1e-3)


def test_size_limits_and_threshold(run):
    areas = probe.disc_areas()
    limited, _ = run(min_area=0.2, max_area=2)
    assert sorted(limited.fields["area_m2"]) == pytest.approx(areas[1:4], rel=0.01)
    assert run(threshold=0.8)[0].fields["area_m2"].sum() < 0.99 * sum(areas)


def test_an_image_without_scale_has_no_metres_until_it_is_given_one(run, tmp_path):
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning):
        image = probe.write_discs(tmp_path / "plain.png", driver="PNG", crs=None, transform=None)
    unscaled, _ = run(image)
    assert np.isnan(unscaled.fields["area_m2"]).all()
    assert unscaled.fields["shape_index"] == pytest.approx(1, abs=0.01)
    scaled, _ = run(image, gsd=probe.GSD)
    assert sorted(scaled.fields["area_m2"]) == pytest.approx(probe.disc_areas(), rel=0.01)


def test_coarse_imagery_is_refused_with_both_figures(run, tmp_path):
    coarse = probe.write_discs(tmp_path / "c.tif", transform=probe.TRANSFORM @ Affine.scale(10))
    with pytest.raises(InputError, match=r"30 cm.*3 cm"):
        run(coarse)


def test_centimetres_given_for_metres_are_refused(run):
    with pytest.raises(InputError, match="metres per pixel"):
        run(resolution=3)


def test_probability_raster_and_review_areas(run, tmp_path):
    cover = probe.disc_cover()
    cover[300:380, 20:100] = 0.45
    doubtful = probe.write_raster(tmp_path / "d.tif", probe.paint(cover))
    run(doubtful, probability=tmp_path / "p.tif", review_areas=3)

    with rasterio.open(tmp_path / "p.tif") as percent:
        assert percent.transform == probe.TRANSFORM
        assert percent.read(1)[[0, 128], [0, 128]].tolist() == [9, 91]
    review = read_layer(str(tmp_path / "out.gpkg"), "review")
    assert len(review) == 1
    assert review.geometries[0].contains(on_map(20, 300, 100, 380))


def test_cuda_fails_loudly_and_auto_says_why_not(run, caplog):
    with pytest.raises(DeviceError, match="GPU cannot be used"):
        run(device="cuda")
    with caplog.at_level("INFO"):
        run()
    assert "on cpu in fp32 (the installed ONNX Runtime" in caplog.text


def test_command_line_replaces_only_with_overwrite(raster, model, tmp_path, capsys):
    output = tmp_path / "résultat 灌木.gpkg"
    command = ["segment", str(raster), "--model", str(model), "-o", str(output), "--json"]
    assert main(command) == 0
    assert json.loads(capsys.readouterr().out)["count"] == 5
    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert main([*command, "--overwrite"]) == 0


def test_other_layers_survive_even_while_the_file_is_open(run, tmp_path):
    output = tmp_path / "out.gpkg"
    write_layer(output, "plots", Layer(np.array([on_map(0, 0, 9, 9)]), {}, pyproj.CRS(probe.UTM)))
    with closing(sqlite3.connect(output)) as viewer:
        viewer.execute("pragma journal_mode=wal")
        run()
        assert viewer.execute("select count(*) from objects").fetchone() == (5,)
    assert len(read_layer(str(output), "plots")) == 1


def test_an_output_never_replaces_an_input(run, raster):
    before = raster.read_bytes()
    with pytest.raises(InputError, match="also an input"):
        run(probability=raster)
    with pytest.raises(InputError, match="also an input"):
        run(raster.parent, probability=raster)
    rasterio.shutil.copy(raster, raster.with_suffix(".vrt"), driver="VRT")
    with pytest.raises(InputError, match="also an input"):
        run(raster.with_suffix(".vrt"), probability=raster)
    assert raster.read_bytes() == before


def test_an_output_never_replaces_a_model_given_by_name(raster, model):
    name = keep_model(model)
    with pytest.raises(InputError, match="also an input"):
        tussock.accelerate(name, images=raster, output=known_models()[name], overwrite=True)


@pytest.mark.parametrize(
    ("fault", "words"),
    [(MemoryError, "out of memory"), (ImportError, "Set up"), (PermissionError, "may open")],
)
def test_faults_of_the_machine_are_explained(run, monkeypatch, fault, words):
    def fail(_):
        raise fault

    monkeypatch.setattr("tussock.engine.segment.load_model", fail)
    with pytest.raises(TussockError, match=words):
        run()


def test_an_unwritable_place_is_explained(run, raster):
    with pytest.raises(OutputError, match="Could not write"):
        run(output=raster / "out.gpkg")


class StopAt(Feedback):
    def __init__(self, share):
        self.share = share

    def progress(self, fraction, stage):
        if fraction >= self.share:
            raise KeyboardInterrupt


def test_a_stopped_run_keeps_the_earlier_output_and_resumes(run, tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "SECONDS_WORTH_KEEPING", 0)
    processed, process = [], Task.process
    monkeypatch.setattr(Task, "process", lambda *given: processed.append(1) or process(*given))
    expected, _ = run()
    blocks, before = len(processed), (tmp_path / "out.gpkg").read_bytes()

    with pytest.raises(KeyboardInterrupt):
        run(feedback=StopAt(0.7))
    assert (tmp_path / "out.gpkg").read_bytes() == before
    assert not list(tmp_path.glob(".tussock*"))

    processed.clear()
    run(threshold=0.6)
    assert len(processed) == blocks

    kept = sorted(journal.data_folder().glob("unfinished/*/*.npz"))
    kept[0].write_bytes(kept[0].read_bytes()[:200])
    processed.clear()
    resumed, _ = run()
    assert len(processed) == blocks - len(kept) + 1 < blocks
    np.testing.assert_equal(resumed.fields, expected.fields)
    assert shapely.equals_exact(resumed.geometries, expected.geometries).all()
    assert not any(path.exists() for path in kept)
