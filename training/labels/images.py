"""Finds the image that each sheet of labels belongs to."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from ...errors import InputError
from ...jobs.feedback import Feedback
from .formats import PICTURES, files_in
from .sheets import Sheet
from .wording import some

_VALIDATION_FOLDERS = {"val", "valid", "validation"}
_IMAGE_FOLDERS = ("images", "image", "img", "imgs", "JPEGImages")


class Pair(NamedTuple):
    sheet: Sheet
    image: Path
    validation: bool = False


def pair_up(
    sheets: list[Sheet],
    labels: Path,
    images: Sequence[str],
    validation_images: Sequence[str],
    scratch: Path,
    feedback: Feedback,
) -> list[Pair]:
    """Only `images` are used, if there are any. Embedded images are saved in `scratch`."""
    held_out = _expanded(validation_images)
    given = _expanded(images)
    own_files = {sheet.file.resolve() for sheet in sheets}
    if given:
        found = _matched(sheets, sorted({*given, *held_out} - own_files))
        unlabelled = {*given, *held_out} - own_files - set(found)
        if not any(found) or unlabelled & set(held_out):
            raise InputError(
                f"{labels} has no labels for {some(sorted(path.name for path in unlabelled))}. "
                f"It labels {some([sheet.image for sheet in sheets])}. Give images of those names."
            )
        if unlabelled:
            names = some(sorted(path.name for path in unlabelled))
            feedback.warning(f"Left out, because {labels.name} has no labels for them: {names}.")
    else:
        found = _matched(sheets, sorted({*_near(labels, sheets), *held_out} - own_files))
        found = [
            image or _saved(sheet, scratch / str(number))
            for number, (sheet, image) in enumerate(zip(sheets, found, strict=True))
        ]
        missing = [sheet.image for sheet, image in zip(sheets, found, strict=True) if not image]
        if len(missing) == len(sheets):
            raise InputError(
                f"The images that {labels} labels ({some(missing)}) are not beside it. Give "
                "them, or their folder, as the imagery (--images)."
            )
        if missing:
            feedback.warning(f"Left out, because their images were not found: {some(missing)}.")
    pairs = [
        Pair(sheet, image, image in held_out)
        for sheet, image in zip(sheets, found, strict=True)
        if image
    ]
    _check_labelled_once(pairs)
    return pairs if given or held_out else _sided_by_folder(pairs, labels, feedback)


def _expanded(sources: Sequence[str]) -> list[Path]:
    paths = [Path(source).expanduser() for source in sources]
    for path in paths:
        if not path.exists():
            raise InputError(f"The image {path} does not exist. Check its name.")
    files = (files_in(path, PICTURES) if path.is_dir() else [path] for path in paths)
    return [file.resolve() for group in files for file in group]


def _near(labels: Path, sheets: list[Sheet]) -> list[Path]:
    home = (labels if labels.is_dir() else labels.parent).resolve()
    folders = [home]
    for parent in home.parents[:2]:
        folders += [parent / name for name in _IMAGE_FOLDERS if (parent / name).is_dir()]
    paths = [path for folder in folders for path in files_in(folder, PICTURES)]
    relative = (sheet.file.parent / sheet.image.replace("\\", "/") for sheet in sheets)
    named = [path for path in relative if path.suffix.lower() in PICTURES and _is_file(path)]
    return [path.resolve() for path in (*paths, *named)]


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


def _matched(sheets: list[Sheet], images: list[Path]) -> list[Path | None]:
    by_stem = defaultdict(list)
    for image in images:
        by_stem[image.stem.casefold()].append(image)
    sheets_in = Counter(sheet.file for sheet in sheets)
    found: list[Path | None] = []
    for sheet in sheets:
        # A Windows path understands both kinds of slash.
        named = PureWindowsPath(sheet.image)
        candidates = by_stem.get(named.stem.casefold())
        if not candidates and sheets_in[sheet.file] == 1:
            # An image and its label file are often renamed together.
            candidates = by_stem.get(sheet.file.stem.casefold())
        found.append(_likeliest(candidates, sheet, named) if candidates else None)
    return found


def _likeliest(candidates: list[Path], sheet: Sheet, named: PureWindowsPath) -> Path:
    """Of images with one stem, take the one whose path is most like that of the labels."""
    folders = {*sheet.file.resolve().parent.parts, *named.parent.parts}
    ranks = [
        (len(folders & set(image.parent.parts)), image.name == named.name, -len(image.parts))
        for image in candidates
    ]
    best = [image for image, rank in zip(candidates, ranks, strict=True) if rank == max(ranks)]
    if len(best) > 1:
        raise InputError(
            f"The labels of {sheet.image} could belong to {best[0]} or to {best[1]}. Give only "
            "the right images (--images)."
        )
    return best[0]


def _saved(sheet: Sheet, folder: Path) -> Path | None:
    if not sheet.embedded:
        return None
    folder.mkdir()
    path = folder / sheet.file.stem
    path.write_bytes(sheet.embedded)
    return path


def _check_labelled_once(pairs: list[Pair]) -> None:
    first: dict[Path, Sheet] = {}
    for sheet, image, _ in pairs:
        if (other := first.setdefault(image, sheet)) is not sheet:
            raise InputError(
                f"{image.name} is labelled twice, as {other.image} in {other.file} and as "
                f"{sheet.image} in {sheet.file}. Give only one set of labels for it."
            )


def _sided_by_folder(pairs: list[Pair], labels: Path, feedback: Feedback) -> list[Pair]:
    """Keep the split of a data set that comes in train, val and test folders or files."""
    home = labels if labels.is_dir() else labels.parent
    places = [
        {part.lower() for part in pair.sheet.file.relative_to(home).with_suffix("").parts}
        for pair in pairs
    ]
    if not any("train" in place for place in places):
        return pairs
    if tested := sum("test" in place for place in places):
        feedback.info(f"The test set is left out (images: {tested}).")
    return [
        pair._replace(validation=bool(place & _VALIDATION_FOLDERS))
        for pair, place in zip(pairs, places, strict=True)
        if "test" not in place
    ]
