"""Generated imagery with known discs, and their labels in each format."""

import json
from dataclasses import dataclass

import cv2
import numpy as np
import probe
import pyproj
import shapely
from rasterio.transform import Affine

from tussock.engine.vectors import Layer, write_layer
from tussock.jobs.feedback import Feedback
from tussock.jobs.labelled import LabelledRequest
from tussock.training.dataset import load_dataset
from tussock.training.labels.geometry import moved

COLOURS = {"cushion": (150, 190, 60), "shrub": (40, 100, 40)}
PIXELS = Affine.scale(1, -1)


class Messages(Feedback):
    def __init__(self):
        self.text = ""
        self.fractions = []

    def info(self, message):
        self.text += message + "\n"

    warning = info

    def progress(self, fraction, stage):
        self.fractions.append(fraction)


@dataclass
class Field:
    """A picture in rows, columns and RGB, with its objects in pixels."""

    picture: np.ndarray
    outlines: np.ndarray
    names: np.ndarray

    @property
    def size(self):
        return self.picture.shape[1::-1]

    def crop(self, left, top, right, bottom):
        cut = shapely.intersection(self.outlines, shapely.box(left, top, right, bottom))
        kept = shapely.area(cut) > 10
        outlines = moved(cut[kept], Affine.translation(-left, -top))
        return Field(self.picture[top:bottom, left:right], outlines, self.names[kept])

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(cv2.imencode(path.suffix, self.picture[..., ::-1])[1])
        return path

    def save_raster(self, path, **options):
        return probe.write_raster(path, self.picture.transpose(2, 0, 1), **options)

    def on_map(self, transform=probe.TRANSFORM):
        return moved(self.outlines, transform)

    def rings(self):
        return [shapely.get_coordinates(outline)[:-1] for outline in self.outlines]

    def mask(self, values):
        return sum(
            shapely.contains_xy(outline, *(np.indices(self.picture.shape[:2])[::-1] + 0.5)) * value
            for outline, value in zip(self.outlines, values, strict=True)
        )


def field(columns=6, rows=5, seed=0, radius=12, spacing=50, jitter=8):
    random = np.random.default_rng(seed)
    shape = rows * spacing, columns * spacing
    texture = cv2.GaussianBlur(random.normal(0, 40, shape), (0, 0), 1.5)
    grid = (np.indices((columns, rows)).reshape(2, -1).T + 0.5) * spacing
    centres = grid + random.uniform(-jitter, jitter, grid.shape)
    radii = radius * random.uniform(0.85, 1.15, len(grid))
    names = np.array(["shrub", "shrub", "cushion"] * len(grid), object)[: len(grid)]
    picture = np.full((*shape, 3), probe.SAND, np.uint8)
    for centre, size, name in zip(centres, radii, names, strict=True):
        sixteenths = np.round((centre - 0.5) * 16).astype(int).tolist()
        cv2.circle(picture, sixteenths, round((size - 0.5) * 16), COLOURS[name], -1, cv2.LINE_AA, 4)
    picture = (picture + texture[..., None]).clip(1, 254).astype(np.uint8)
    return Field(picture, shapely.buffer(shapely.points(centres), radii, quad_segs=6), names)


def save_layer(path, geometries, crs=probe.UTM, layer="labels", **fields):
    columns = {name.rstrip("_"): np.asarray(values) for name, values in fields.items()}
    system = pyproj.CRS(crs) if crs else None
    write_layer(path, layer, Layer(np.array(geometries, object), columns, system), "Unknown")
    return path


def save_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding="utf-8")
    return path


def coco(fields):
    """`fields` maps file names to fields."""
    return {
        "images": [
            {"id": number, "file_name": name, "width": one.size[0], "height": one.size[1]}
            for number, (name, one) in enumerate(fields.items())
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(COLOURS)],
        "annotations": [
            {
                "image_id": number,
                "category_id": list(COLOURS).index(name),
                "segmentation": [ring.ravel().tolist()],
            }
            for number, one in enumerate(fields.values())
            for ring, name in zip(one.rings(), one.names, strict=True)
        ],
    }


def labelme(one, image):
    shapes = [
        {"label": name, "points": ring.tolist(), "shape_type": "polygon", "group_id": None}
        for ring, name in zip(one.rings(), one.names, strict=True)
    ]
    width, height = one.size
    return {"shapes": shapes, "imagePath": image, "imageWidth": width, "imageHeight": height}


def yolo(one):
    return "".join(
        f"{list(COLOURS).index(name)} {' '.join(map(str, (ring / one.size).ravel()))}\n"
        for ring, name in zip(one.rings(), one.names, strict=True)
    )


def load(labels, images=(), earlier=None, messages=None, **settings):
    request = LabelledRequest(labels=labels, images=images, **settings)
    return load_dataset(request, messages or Messages(), 24, earlier)


def patches(dataset):
    return dataset.training + dataset.validation


def outlines_of(some_patches):
    """In the coordinates that QGIS shows them at."""
    return np.concatenate([moved(one.outlines, Affine(*one.to_map)) for one in some_patches])


def assert_holds(dataset, outlines, names=None, least_iou=0.99):
    found = outlines_of(patches(dataset))
    assert len(found) == len(outlines)
    nearest = shapely.STRtree(shapely.centroid(found)).nearest(shapely.centroid(outlines))
    assert ious(found[nearest], outlines).min() > least_iou
    if names is not None:
        classes = np.concatenate([patch.classes for patch in patches(dataset)])
        assert [dataset.classes[index] for index in classes[nearest]] == list(names)


def ious(some, others):
    return shapely.area(shapely.intersection(some, others)) / shapely.area(
        shapely.union(some, others)
    )
