"""Give the boxes that the starter model trains on model-labelled outlines, with SAM 2.1.

The data folder holds neon-tree-plots, of which only the training plots are read, and
neon-juniper-conifer. The output maps each image's name to its boxes and outlines, in pixels.
"""

import argparse
import csv
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely
from PIL import Image

from tussock.training.sam import Sam

# An outline that fills less of its box has missed the crown, as happens with leafless trees.
_LEAST_FILL = 0.25


def _rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def boxed_images(data: Path) -> Iterator[tuple[Path, np.ndarray]]:
    plots = data / "neon-tree-plots"
    rows = _rows(plots / "boxes.csv")
    for plot in _rows(plots / "images.csv"):
        if plot["split"] == "train":
            boxes = [
                [float(row[edge]) for edge in ("xmin", "ymin", "xmax", "ymax")]
                for row in rows
                if row["image_path"] == plot["image_path"]
            ]
            yield plots / "images" / plot["image_path"], np.array(boxes)
    junipers = data / "neon-juniper-conifer"
    for path in sorted((junipers / "images").glob("*.jpg")):
        shares = np.loadtxt(junipers / "labels" / f"{path.stem}.txt", ndmin=2)
        with Image.open(path) as image:
            centres, sizes = shares[:, 1:3] * image.size, shares[:, 3:5] * image.size
        yield path, np.hstack([centres - sizes / 2, centres + sizes / 2])


def _ellipse_in(box: np.ndarray) -> shapely.Polygon:
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    shares = (np.column_stack([np.cos(angles), np.sin(angles)]) + 1) / 2
    return shapely.Polygon(box[:2] + shares * (box[2:] - box[:2]))


def outlined(sam: Sam, path: Path, boxes: np.ndarray) -> list[dict[str, object]]:
    with Image.open(path) as image:
        encoded = sam.encode(np.asarray(image.convert("RGB")).transpose(2, 0, 1))
    objects = []
    for box, (outline, quality) in zip(boxes, sam.from_boxes(encoded, boxes), strict=True):
        missed = outline.area < _LEAST_FILL * shapely.box(*box).area
        ring = (_ellipse_in(box) if missed else outline.simplify(0.1)).exterior
        objects.append(
            {
                "box": box.round(2).tolist(),
                "outline": shapely.get_coordinates(ring)[:-1].round(2).tolist(),
                "quality": 0 if missed else round(quality, 3),
            }
        )
    return objects


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    sam = Sam()
    outlines = {}
    for path, boxes in boxed_images(arguments.data):
        outlines[path.name] = outlined(sam, path, boxes)
        print(f"{path.name}: {len(boxes)} outlines", flush=True)
    arguments.output.write_text(json.dumps(outlines), encoding="utf-8")


if __name__ == "__main__":
    main()
