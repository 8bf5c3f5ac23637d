"""From the user's imagery and labels to the arrays that training sees."""

import math
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..jobs.feedback import Feedback
from ..jobs.labelled import LabelledRequest
from ..models.card import Card
from .labels.classes import class_indices, class_list
from .labels.cleaning import Objects, clean
from .labels.frames import place
from .labels.geometry import diameters
from .labels.omissions import describe_omissions, likely_omissions
from .labels.overlaps import Fingerprint, fingerprint
from .labels.patches import cut_patches
from .labels.reading import read_labels
from .labels.resolution import Resolution, choose_resolution
from .labels.scenes import Scene, common_value_range, reopened
from .labels.split import Member, Sides, split
from .labels.wording import counted
from .patch import Dataset, Patch

MAX_LABELLED_PIXELS = 1_000_000_000
SPLIT_KEY = "split"
"""Where a card's `trained_on` holds the dataset's split."""


def load_dataset(
    request: LabelledRequest, feedback: Feedback, object_pixels: float, earlier: Card | None = None
) -> Dataset:
    """Read, check and divide the labels, and tell the user what they hold.

    A typical object becomes about `object_pixels` across. An `earlier` model fixes the value range
    and the split and, if it knows the labels' classes, their order and the resolution.
    """
    skipped: Counter[str] = Counter()
    with tempfile.TemporaryDirectory(prefix="tussock-") as scratch:
        images = request.images, request.validation_images
        labels = read_labels(request.labels, *images, request, Path(scratch), feedback)
        labelled = clean(labels, request, skipped)
        classes = class_list(name for objects in labelled for name in objects.names)
        known = earlier if earlier and _knows(earlier, classes) else None
        classes = known.classes if known else classes
        labelled = [_classified(objects, classes, skipped) for objects in labelled]
        _check_any(sum(len(objects.outlines) for objects in labelled), request, skipped)
        resolution = choose_resolution(labelled, object_pixels, request.resolution, known)
        _check_size(labelled, resolution)
        value_range = common_value_range([objects.scene for objects in labelled])
        value_range = (earlier.value_range if earlier else None) or value_range
        members = _placed(labelled, classes, request, value_range, feedback)
        sides, stored = split(members, request.validation_share, _stored(earlier), feedback)
        training, validation = _read(
            members, sides, resolution, request, value_range, skipped, feedback
        )
    dataset = Dataset(
        training, validation, classes, resolution.metres, resolution.pixel_step, value_range, stored
    )
    _check_any(len(_classes_of(training + validation)), request, skipped)
    _report(dataset, skipped, feedback)
    _check_sides(dataset)
    if omissions := likely_omissions(dataset):
        feedback.warning(describe_omissions(omissions))
    return dataset


def _knows(earlier: Card, classes: tuple[str, ...]) -> bool:
    return {name.casefold() for name in classes} <= {name.casefold() for name in earlier.classes}


def _stored(earlier: Card | None) -> dict[str, Any]:
    stored = earlier.trained_on.get(SPLIT_KEY) if earlier else None
    return stored if isinstance(stored, dict) else {}


def _classified(objects: Objects, classes: tuple[str, ...], skipped: Counter[str]) -> Objects:
    unnamed = class_indices(objects.names, classes) < 0
    skipped["without a class"] += int(unnamed.sum())
    return objects.without(unnamed)


def _placed(
    labelled: list[Objects],
    classes: tuple[str, ...],
    request: LabelledRequest,
    value_range: tuple[float, float] | None,
    feedback: Feedback,
) -> list[Member]:
    scenes = [objects.scene for objects in labelled]
    unplaced = [scene for scene in scenes if not scene.is_placed]
    prints: dict[Scene, Fingerprint] = {}
    for scene, mosaic in zip(unplaced, reopened(unplaced, request, value_range), strict=True):
        feedback.progress(len(prints) / len(unplaced), "Looking for overlapping images")
        prints[scene] = fingerprint(mosaic.imagery, len(unplaced))
    return [
        Member(objects, class_indices(objects.names, classes), placement)
        for objects, placement in zip(labelled, place(scenes, prints), strict=True)
    ]


def _read(
    members: list[Member],
    sides: list[Sides],
    resolution: Resolution,
    request: LabelledRequest,
    value_range: tuple[float, float] | None,
    skipped: Counter[str],
    feedback: Feedback,
) -> tuple[list[Patch], list[Patch]]:
    training: list[Patch] = []
    validation: list[Patch] = []
    scenes = [member.objects.scene for member in members]
    lost = 0
    for number, mosaic in enumerate(reopened(scenes, request, value_range)):
        member, side = members[number], sides[number]
        steps = resolution.steps(scenes[number])
        for patches in (training, validation) if side.scored else (training,):
            for patch in cut_patches(mosaic, steps, member, side, patches is validation):
                feedback.progress(number / len(scenes), "Reading labelled imagery")
                patches.append(patch)
        shared = 0 if side.scored else int(side.held_out.sum())
        skipped["also on a validation image"] += shared
        lost += len(member.classes) - shared
    skipped["where there is no imagery"] += lost - len(_classes_of(training + validation))
    return training, validation


def _classes_of(patches: list[Patch]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int64), *(patch.classes for patch in patches)])


def _account(skipped: Counter[str]) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in (+skipped).most_common())
    return f"Skipped {counted(skipped.total(), 'label')}: {reasons}."


def _check_any(count: int, request: LabelledRequest, skipped: Counter[str]) -> None:
    if not count:
        raise InputError(
            f"{request.labels} holds no outlines to train on. "
            + (f"{_account(skipped)} " if skipped.total() else "")
            + "Draw the objects inside the labelled areas, and save the layer."
        )


def _check_size(labelled: list[Objects], resolution: Resolution) -> None:
    pixels = sum(one.ground.area / math.prod(resolution.steps(one.scene)) for one in labelled)
    if pixels > MAX_LABELLED_PIXELS:
        raise InputError(
            f"The labelled ground has {pixels:,.0f} pixels at the working resolution, and the "
            f"limit is {MAX_LABELLED_PIXELS:,}. Give labelled areas around just the ground on "
            "which every object is drawn, or use fewer images."
        )


def _check_sides(dataset: Dataset) -> None:
    training, validation = _classes_of(dataset.training), _classes_of(dataset.validation)
    if untrained := [dataset.classes[index] for index in np.setdiff1d(validation, training)]:
        raise InputError(
            f"Every object of class {', '.join(untrained)} is on the validation ground, so none "
            "is left to train on. Label more of them, or choose other validation images."
        )
    if not len(validation):
        raise InputError(
            "The validation ground has no outlines on imagery, so the model cannot be scored. "
            "Label objects there, or choose other validation images."
        )


def _report(dataset: Dataset, skipped: Counter[str], feedback: Feedback) -> None:
    patches = dataset.training + dataset.validation
    classes, held = _classes_of(patches), _classes_of(dataset.validation)
    across = np.concatenate([diameters(patch.outlines) for patch in patches])
    metres = dataset.resolution_m
    scale, unit = (metres, "m") if metres else (dataset.pixel_step, "image pixels")
    for index, name in enumerate(dataset.classes):
        sizes, scored = across[classes == index] * scale, int(np.sum(held == index))
        if not len(sizes):
            feedback.warning(f"No object is of class '{name}', so the model may forget that class.")
            continue
        feedback.info(
            f"{name}: {counted(len(sizes), 'object')}, {len(sizes) - scored:,} for training and "
            f"{scored:,} for validation; {sizes.min():.3g} to {sizes.max():.3g} {unit} across, "
            f"typically {np.median(sizes):.3g}."
        )
    feedback.info(
        f"A working pixel is {scale:.3g} {unit}, so a typical object is "
        f"{np.median(across):.0f} pixels across."
    )
    if skipped.total():
        feedback.warning(_account(skipped))
