"""Score `tussock outline` against true outlines, from one simulated click or box per object.

A click lands near the object's innermost point, off by about a third of the inner radius.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import shapely

from tussock.engine.vectors import Layer, read_layer, valid_polygons, write_layer
from tussock.jobs.feedback import Feedback
from tussock.jobs.imagery import ImageryRequest
from tussock.jobs.outline import Outline
from tussock.training.labels.classes import written_names
from tussock.training.labels.geometry import moved
from tussock.training.labels.reading import SOURCE_FIELD, read_labels
from tussock.training.outline.tables import stacked


def true_outlines(images: list[str], labels: str, field: str | None, scratch: Path) -> Layer:
    layers = []
    for drawing in read_labels(labels, images, (), ImageryRequest(), scratch, Feedback()).drawings:
        transform, crs = drawing.scene.as_shown
        names = written_names(drawing, field)
        fields = {"class": names, SOURCE_FIELD: np.full(len(names), drawing.scene.name, object)}
        layers.append(Layer(valid_polygons(moved(drawing.geometries, transform)), fields, crs))
    return stacked(layers, {})


def clicks_on(outlines: np.ndarray) -> np.ndarray:
    radii = shapely.maximum_inscribed_circle(outlines)
    misses = np.random.default_rng(0).normal(0, 0.3, (len(outlines), 2)).clip(-0.6, 0.6)
    innermost = shapely.get_coordinates(shapely.get_point(radii, 0))
    return shapely.points(innermost + misses * shapely.length(radii)[:, None])


def score(images: list[str], truth: Layer, prompts: np.ndarray, folder: Path) -> None:
    source, output = folder / "prompts.gpkg", folder / "outlines.gpkg"
    fields = truth.fields | {"row": np.arange(len(truth))}
    write_layer(source, "prompts", Layer(prompts, fields, truth.crs), "Unknown")
    started = time.process_time()
    Outline.call(images, prompts=source, output=output, overwrite=True)
    print(f"  {time.process_time() - started:.0f} CPU seconds")
    found = read_layer(str(output))
    outlines = np.full(len(truth), shapely.Polygon())
    outlines[found.fields["row"]] = found.geometries
    for name in sorted(set(truth.fields["class"])):
        ours, true = (some[truth.fields["class"] == name] for some in (outlines, truth.geometries))
        iou = shapely.area(ours & true) / shapely.area(ours | true)
        print(
            f"  {name}: mean IoU {iou.mean():.2f}, {np.sum(iou >= 0.5)} of {len(iou)} reach 0.5, "
            f"area {shapely.area(ours).sum() / shapely.area(true).sum() - 1:+.0%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="+")
    parser.add_argument("--labels", required=True)
    parser.add_argument("--class-field")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        truth = true_outlines(given.images, given.labels, given.class_field, Path(folder))
        for name, prompt in (("Clicks", clicks_on), ("Boxes", shapely.envelope)):
            print(name)
            score(given.images, truth, prompt(truth.geometries), Path(folder))


if __name__ == "__main__":
    main()
