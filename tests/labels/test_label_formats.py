import base64
import io
from itertools import groupby

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import shapely
from labelled_scenes import (
    PIXELS,
    Field,
    Messages,
    assert_holds,
    coco,
    field,
    labelme,
    load,
    patches,
    save_json,
    yolo,
)

from tussock.errors import InputError
from tussock.training.labels import sheets
from tussock.training.labels.formats import read_sheets

FIELD = field()
TRUTH = FIELD.on_map(PIXELS)


@pytest.fixture
def image(tmp_path):
    return FIELD.save(tmp_path / "images" / "étude 样地.png")


def run_lengths(outline):
    mask = Field(FIELD.picture, [outline], None).mask([1])
    return [len(list(run)) for _, run in groupby(mask.T.ravel())]


@pytest.mark.parametrize("style", ["standard", "labelbox", "flat", "run lengths", "all crowds"])
def test_coco(tmp_path, image, style):
    content = coco({f"C:\\old place\\{image.name}": FIELD})
    for annotation, ring, outline in zip(
        content["annotations"], FIELD.rings(), FIELD.outlines, strict=True
    ):
        if style == "labelbox":
            annotation |= {"segmentation": [ring.tolist()], "image_id": "ck8"}
            content["images"][0]["id"] = "ck8"
        elif style == "flat":
            annotation["segmentation"] = ring.ravel().tolist()
        elif style != "standard":
            annotation["segmentation"] = {"size": FIELD.size[::-1], "counts": run_lengths(outline)}
            annotation["iscrowd"] = int(style == "all crowds")
    dataset = load(save_json(tmp_path / "labels.json", content))
    assert_holds(dataset, TRUTH, FIELD.names, 0.93)


def test_compressed_run_lengths_are_those_of_the_reference_encoder(tmp_path):
    from pycocotools import mask as reference

    mask = np.random.default_rng(0).random((70, 90)) > 0.7
    mask[:, :40] = mask[20:60, 50:70] = False
    counts = reference.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    annotation = {"image_id": 1, "segmentation": {"size": mask.shape, "counts": counts}}
    content = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": [annotation]}
    (sheet,) = read_sheets(save_json(tmp_path / "a.json", content))
    rows, columns = np.indices(mask.shape) + 0.5
    assert np.array_equal(shapely.contains_xy(sheet.shapes[0].geometry, columns, rows), mask)


def test_a_crowd_is_neither_object_nor_background(tmp_path, image):
    content = coco({image.name: FIELD})
    content["annotations"][7]["iscrowd"] = 1
    dataset = load(save_json(tmp_path / "labels.json", content))
    assert_holds(dataset, np.delete(TRUTH, 7))
    unlabelled = FIELD.picture[..., 0].size - sum(one.labelled.sum() for one in patches(dataset))
    assert unlabelled == pytest.approx(TRUTH[7].area, rel=0.05)


def test_only_the_given_images_are_used(tmp_path, image):
    other = field(seed=1)
    other.save(tmp_path / "images" / "other.png")
    labels = save_json(tmp_path / "labels.json", coco({image.name: FIELD, "other.png": other}))
    assert_holds(load(labels, [image]), TRUTH)
    assert {patch.name for patch in patches(load(labels))} == {image.name, "other.png"}
    with pytest.raises(InputError, match=r"no labels for third\.png"):
        load(labels, [other.save(tmp_path / "third.png")])


def test_a_resized_image_is_refused(tmp_path):
    FIELD.crop(0, 0, 150, 125).save(tmp_path / "a.png")
    with pytest.raises(InputError, match=r"300 × 250 pixels.*150 × 125"):
        load(save_json(tmp_path / "a.json", labelme(FIELD, "a.png")))


def test_labelme_with_only_an_embedded_image(tmp_path):
    embedded = base64.b64encode(FIELD.save(tmp_path / "gone" / "x.png").read_bytes()).decode()
    shapes = [
        {"label": f"{name}-{number}", "points": ring.tolist()}
        for number, (ring, name) in enumerate(zip(FIELD.rings(), FIELD.names, strict=True))
    ]
    content = {"shapes": shapes, "imagePath": "a.json", "imageData": embedded}
    assert_holds(load(save_json(tmp_path / "old" / "a.json", content)), TRUTH, FIELD.names)


def test_labelme_shapes(tmp_path):
    stamp = base64.b64encode(cv2.imencode(".png", np.full((4, 6), 255, np.uint8))[1]).decode()
    triangle = [[0, 0], [4, 0], [0, 4]]
    shapes = [
        {"label": 1, "points": [[50, 50], [53, 54]], "shape_type": "circle"},
        {"label": "mask", "points": [[10, 20], [15, 23]], "shape_type": "mask", "mask": stamp},
        {"label": "box", "points": [[9, 9], [1, 1]], "shape_type": "rectangle"},
        {"label": "__ignore__", "points": triangle},
        {"label": "split-1", "points": triangle, "group_id": 0},
        {"label": "split-1", "points": np.add(triangle, 9).tolist(), "group_id": 0},
    ]
    (sheet,) = read_sheets(save_json(tmp_path / "a.json", {"shapes": shapes}))
    assert {name: (round(geometry.area), role.name) for geometry, name, role in sheet.shapes} == {
        "1": (78, "OUTLINE"),
        "mask": (24, "OUTLINE"),
        "box": (64, "BOX"),
        "__ignore__": (8, "IGNORE"),
        "split-1": (16, "OUTLINE"),
    }
    assert sheet.shapes[1].geometry.bounds == (10, 20, 16, 24)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_labels_on_a_photo_that_is_shown_turned(tmp_path, orientation):
    def tagged(picture, tag):
        exif, file = PIL.Image.Exif(), io.BytesIO()
        exif[0x0112] = tag
        picture.save(file, "JPEG", exif=exif, quality=95)
        return file

    undo = {6: 8, 8: 6}.get(orientation, orientation)
    stored = PIL.ImageOps.exif_transpose(
        PIL.Image.open(tagged(PIL.Image.fromarray(FIELD.picture), undo))
    )
    (tmp_path / "a.jpg").write_bytes(tagged(stored, orientation).getvalue())
    dataset = load(save_json(tmp_path / "a.json", labelme(FIELD, "a.jpg")))
    for patch in dataset.training:
        rows, columns = np.indices(patch.valid.shape) + 0.5
        inside = shapely.contains_xy(shapely.union_all(patch.outlines), columns, rows)
        assert np.mean(patch.image[1][inside] > patch.image[0][inside]) > 0.9


def test_yolo_keeps_the_data_sets_split_and_names(tmp_path):
    for side, one in {"train": FIELD, "val": field(seed=1), "test": field(seed=2)}.items():
        one.save(tmp_path / "images" / side / "0001.png")
        (tmp_path / "labels" / side).mkdir(parents=True)
        (tmp_path / "labels" / side / "0001.txt").write_text("\ufeff" + yolo(one), "utf-8")
    (tmp_path / "data.yaml").write_text("names: [cushion, shrub]\n")
    for labels in (tmp_path, tmp_path / "data.yaml", tmp_path / "labels"):
        dataset = load(labels)
        (training,), (validation,) = dataset.training, dataset.validation
        assert np.array_equal(training.image, FIELD.picture.transpose(2, 0, 1))
        assert [dataset.classes[index] for index in training.classes] == list(FIELD.names)
        assert len(validation.outlines) == 30


@pytest.mark.parametrize("style", ["binary", "soft", "classes", "colours", "numbered"])
def test_masks(tmp_path, image, style):
    shrub = FIELD.names == "shrub"
    mask, names = FIELD.mask([255] * 30), ["object"] * 30
    if style == "classes":
        mask, names = FIELD.mask(1 + shrub), FIELD.names
        mask[:2] = 255
        (tmp_path / "classes.txt").write_text("background\ncushion\nshrub\n")
    elif style == "colours":
        mask = np.dstack([mask * 0, FIELD.mask(128 * shrub), FIELD.mask(255 * ~shrub)])
        names = np.where(shrub, "#008000", "#ff0000")
    elif style == "numbered":
        mask = FIELD.mask(range(1, 31))
    elif style == "soft":
        mask = cv2.GaussianBlur(mask.astype(np.uint8), (0, 0), 0.8)
    (tmp_path / "masks").mkdir()
    png = cv2.imencode(".png", mask.astype(np.uint8))[1]
    (tmp_path / "masks" / f"{image.stem}_mask.png").write_bytes(png)
    assert_holds(load(tmp_path), TRUTH, names, 0.92)
    assert_holds(load(tmp_path / "masks", [image.parent]), TRUTH, names, 0.92)


@pytest.mark.parametrize("style", ["coco", "yolo", "labelme"])
def test_boxes_are_refused_and_point_to_outline(tmp_path, image, style):
    bounds = shapely.bounds(FIELD.outlines).reshape(-1, 2, 2)
    if style == "coco":
        content = coco({image.name: FIELD})
        for annotation, (low, high) in zip(content["annotations"], bounds, strict=True):
            annotation |= {"segmentation": [], "bbox": [*low, *(high - low)]}
        labels = save_json(tmp_path / "a.json", content)
    elif style == "labelme":
        shapes = [{"points": box.tolist(), "shape_type": "rectangle"} for box in bounds]
        labels = save_json(tmp_path / "a.json", {"shapes": shapes, "imagePath": image.name})
    else:
        labels = image.with_suffix(".txt")
        shares = bounds / FIELD.size
        np.savetxt(labels, np.c_[np.zeros(30), shares.mean(axis=1), np.ptp(shares, axis=1)])
    with pytest.raises(InputError, match=r"are boxes.*tussock outline"):
        load(labels)
    assert_holds(load(labels, rectangles=True), shapely.envelope(TRUTH))


def test_missing_images_are_named(tmp_path, image):
    messages = Messages()
    content = coco({image.name: FIELD, "lost.png": FIELD})
    load(save_json(tmp_path / "a.json", content), messages=messages)
    assert "not found: lost.png" in messages.text
    with pytest.raises(InputError, match=r"lost\.png.*--images"):
        load(save_json(tmp_path / "b.json", labelme(FIELD, "lost.png")))


def test_files_past_the_limits_are_refused_unread(tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(sheets.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="larger than 256 MB"):
        load(tmp_path / "big.json")
    huge = {"image_id": 1, "segmentation": {"size": [10**6, 10**6], "counts": [0, 10**12]}}
    content = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": [huge]}
    with pytest.raises(InputError, match="400,000,000 pixels"):
        load(save_json(tmp_path / "a.json", content))
    speckle = np.indices((1700, 1700)).sum(axis=0) % 2 * 255
    cv2.imwrite(tmp_path / "speckle.png", speckle.astype(np.uint8))
    with pytest.raises(InputError, match="pixels of outline"):
        load(tmp_path / "speckle.png")
