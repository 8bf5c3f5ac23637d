"""Tells label formats apart, so that the user never has to name one."""

from collections.abc import Iterable
from pathlib import Path

from ...errors import InputError
from .coco import is_coco, read_coco
from .labelme import is_labelme, read_labelme
from .masks import MASK_ENDING, read_masks
from .sheets import Sheet, check_count, read_json
from .yolo import NAME_LISTS, class_names, read_yolo

PICTURES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".jp2"}
LAYERS = {".gpkg", ".shp", ".geojson", ".fgb"}
_DESCRIPTIONS = {".yaml", ".yml"}
_MASK_FOLDERS = ("mask", "label", "annotation", "segmentationclass", "gt")
_INNER_FOLDERS = {"labels", "masks", "train", "val", "valid"}
_NOT_LABELS = {*NAME_LISTS, "train.txt", "val.txt", "test.txt", "license.txt", "attribution.txt"}


def files_in(folder: Path, suffixes: Iterable[str]) -> list[Path]:
    """List the files below a folder, without the hidden ones that macOS and editors leave."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def read_sheets(path: Path) -> list[Sheet] | None:
    """Read labels that belong to single images. Return None for what may be vector layers."""
    suffix = path.suffix.lower()
    if path.is_dir():
        sheets = _from_folder(path)
    elif suffix == ".json":
        sheets = _from_json([path])
    elif suffix in _DESCRIPTIONS:
        sheets = _from_text(path.parent, class_names(path))
        if sheets is None:
            raise InputError(
                f"No YOLO label files lie below {path.parent}. Put {path.name} in the folder "
                "that holds 'images' and 'labels'."
            )
    elif suffix == ".txt":
        sheets = [read_yolo(path, _names_near(path.parent))]
    elif suffix in PICTURES:
        sheets = read_masks([path], _names_near(path.parent))
    else:
        return None
    check_count(sum(len(sheet.shapes) for sheet in sheets or []), path)
    return sheets


def _from_folder(folder: Path) -> list[Sheet] | None:
    if folder.suffix.lower() == ".gdb" or any(
        path.suffix.lower() in LAYERS for path in folder.iterdir()
    ):
        return None
    sheets = (
        _from_json(files_in(folder, {".json"}))
        or _from_text(folder, None)
        or _from_pictures(folder)
    )
    if sheets is None:
        raise InputError(
            f"{folder} holds no labels that Tussock reads: COCO, LabelMe or YOLO files, layers, "
            "or masks in a folder named 'masks'. If its labels are boxes in another format, save "
            "them as a layer and run 'Outline objects' (tussock outline) on that."
        )
    return sheets


def _from_json(paths: list[Path]) -> list[Sheet] | None:
    sheets = []
    for path in paths:
        content = read_json(path)
        if is_coco(content):
            sheets += read_coco(content, path)
        elif is_labelme(content):
            sheets.append(read_labelme(content, path))
    return sheets or None


def _from_text(folder: Path, names: dict[int, str] | None) -> list[Sheet] | None:
    texts = [
        path
        for path in files_in(folder, {".txt"})
        if path.name.lower() not in _NOT_LABELS and not path.name.lower().startswith("readme")
    ]
    in_labels = [path for path in texts if "labels" in _folders(path, folder)]
    if not in_labels:
        stems = {path.stem for path in files_in(folder, PICTURES)}
        texts = [path for path in texts if path.stem in stems or not stems]
    if not texts:
        return None
    names = _names_near(folder) if names is None else names
    return [read_yolo(path, names) for path in in_labels or texts]


def _from_pictures(folder: Path) -> list[Sheet] | None:
    masks = [
        path
        for path in files_in(folder, PICTURES)
        if MASK_ENDING.search(path.stem) or _is_mask_folder(_folders(path, folder))
    ]
    return read_masks(masks, _names_near(folder)) if masks else None


def _is_mask_folder(names: list[str]) -> bool:
    """The innermost folder that says either way decides, as in labels/images and labels/masks."""
    for name in reversed(names):
        words = name.replace("-", " ").replace("_", " ").split()
        if any(word.removesuffix("s") in _MASK_FOLDERS for word in words):
            return True
        if "image" in name or "img" in name:
            return False
    return False


def _folders(path: Path, top: Path) -> list[str]:
    return [name.lower() for name in (top.resolve().name, *path.relative_to(top).parts[:-1])]


def _names_near(folder: Path) -> dict[int, str]:
    """Look for class names in a folder of labels, and in those that a data set wraps around it."""
    places = [folder / "labels", folder.resolve()]
    while places[-1].name.lower() in _INNER_FOLDERS:
        places.append(places[-1].parent)
    for place in places:
        lists = [place / name for name in NAME_LISTS if (place / name).is_file()]
        for path in (*sorted(place.glob("*.y*ml")), *lists):
            if names := class_names(path):
                return names
    return {}
