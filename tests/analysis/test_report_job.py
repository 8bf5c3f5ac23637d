import base64
import csv
from html.parser import HTMLParser

import cv2
import meadow
import numpy as np
import probe
import pytest
from shapely import box

import tussock
from tussock.errors import InputError, OutputError

FIELD = box(0, 0, 20, 20)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())

    def photos(self):
        encoded = (link.partition(",")[2] for link in self.links if "image/jpeg" in link)
        data = (np.frombuffer(base64.b64decode(one), np.uint8) for one in encoded)
        return [cv2.imdecode(one, cv2.IMREAD_COLOR)[..., ::-1] for one in data]


def test_the_report_shows_the_imagery_or_does_without(tmp_path):
    raster, model = probe.write_discs(tmp_path / "o.tif"), probe.write_probe(tmp_path / "m.onnx")
    tussock.segment(raster, model=model, output=tmp_path / "s.gpkg")
    tussock.report(tmp_path / "s.gpkg", output=tmp_path / "a.html")
    page = Page(tmp_path / "a.html")
    overview, *gallery = page.photos()
    assert overview[40, 700] == pytest.approx(probe.SAND, abs=8)
    assert len(gallery) == len(probe.DISCS)
    assert all(one[100, 100] == pytest.approx(probe.LEAF, abs=8) for one in gallery)
    methods = next(text for text in page.texts if text.startswith("Objects were segmented"))
    assert all(fact in methods for fact in ("o.tif", tussock.__version__, "threshold of 0.5"))

    moved = raster.rename(tmp_path / "moved.tif")
    tussock.report(tmp_path / "s.gpkg", output=tmp_path / "b.html")
    assert Page(tmp_path / "b.html").photos()[0][40, 700] != pytest.approx(probe.SAND, abs=8)
    tussock.report(tmp_path / "s.gpkg", output=tmp_path / "c.html", images=moved)
    assert np.array_equal(Page(tmp_path / "c.html").photos()[0], overview)


def test_names_stay_text_and_nothing_is_loaded_from_elsewhere(tmp_path):
    plants = meadow.discs(*meadow.scatter(np.random.default_rng(0), 20))
    names = meadow.AWKWARD_NAMES
    survey = meadow.write_survey(tmp_path / "s.gpkg", plants, FIELD, kind=names * 16, score=0.9)
    cells = [box(x, 0, x + 5, 5) for x in range(0, 20, 5)]
    quadrats = meadow.write(tmp_path / "q.gpkg", cells, species=names, site=names, count=1)
    checks = [tmp_path / f"{name}.gpkg" for name in "avc"]
    tussock.assess(survey, reference=survey, areas="all", output=checks[0])
    tussock.validate(survey, quadrats=quadrats, site_field="site", output=checks[1])
    tussock.change(survey, survey, output=checks[2])
    result = tussock.report(
        survey, output=tmp_path / "r.html", results=checks, plots=quadrats, heading="<script>"
    )
    page = Page(tmp_path / "r.html")
    assert not page.tags & {"b", "script"}
    assert {*names, "<script>", "Accuracy by object", "Field validation", "Fates"} <= {*page.texts}
    assert all(link.startswith(("data:", "#")) for link in page.links)
    cells = set()
    for path in (tmp_path / "r_tables").iterdir():
        assert str(path) in result.values["tables"]
        cells |= {c for row in csv.reader(path.read_text("utf-8-sig").splitlines()) for c in row}
    assert {"'=1+1", "<b>", "O'Neil"} <= cells
    assert "=1+1" not in cells


def test_an_empty_survey_still_has_a_report(tmp_path):
    survey = meadow.write_survey(tmp_path / "s.gpkg", [], FIELD)
    assert tussock.report(survey, output=tmp_path / "r.html").summary.startswith(
        "0 objects cover 0%"
    )


def test_foreign_checks_and_existing_tables_are_refused(tmp_path):
    plants, output = [box(1, 1, 2, 2)], tmp_path / "r.html"
    survey = meadow.write_survey(tmp_path / "s.gpkg", plants, FIELD)
    other = meadow.write_survey(tmp_path / "o.gpkg", [box(1, 1, 2, 3)], FIELD)
    tussock.change(other, other, output=tmp_path / "c.gpkg", max_shift=0)
    with pytest.raises(InputError, match="Run 'change' on them again"):
        tussock.report(survey, output=output, results=tmp_path / "c.gpkg")
    with pytest.raises(InputError, match="no results"):
        tussock.report(survey, output=output, results=other)
    mine = tmp_path / "cover_and_density.csv"
    mine.write_text("mine")
    with pytest.raises(OutputError, match="exists"):
        tussock.report(survey, output=output, tables=tmp_path)
    assert (mine.read_text(), output.exists()) == ("mine", False)
