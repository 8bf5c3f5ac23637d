"""Finds where images without georeferencing show the same pixels, as overlapping tiles do."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from ...engine.imagery import Imagery, Window

_LARGEST_SIDE = 3072
_SPOTS_IN_ALL = 200_000
_SAMPLE_OFFSETS = np.array([-12, -4, 4, 12])
_GREY_TOLERANCE = 2.5
_LEAST_AGREEING_SPOTS = 8


@dataclass(frozen=True)
class Fingerprint:
    digest: str
    """Names the image by its pixels, wherever the file is kept and whatever it is called."""
    spots: np.ndarray
    """The x and y of local peaks of brightness, which survive JPEG compression."""
    surroundings: np.ndarray


def fingerprint(imagery: Imagery, image_count: int) -> Fingerprint:
    top, left = (max(0, size - _LARGEST_SIDE) // 2 for size in imagery.shape)
    window = Window(top, left, imagery.shape[0] - top, imagery.shape[1] - left)
    green = np.ascontiguousarray(imagery.read(window).values[1])
    digest = hashlib.sha256(str(imagery.shape).encode() + green.tobytes()).hexdigest()[:12]
    smooth = cv2.GaussianBlur(green.astype(np.float32), (0, 0), 2)
    contrast = smooth - cv2.blur(smooth, (15, 15))
    peaks = (contrast == cv2.dilate(contrast, np.ones((15, 15), np.uint8))) & (contrast > 2)
    margin = 20
    rows, columns = np.add(np.nonzero(peaks[margin:-margin, margin:-margin]), margin)
    count = np.clip(_SPOTS_IN_ALL // image_count, 100, 2000)
    strongest = np.argsort(-contrast[rows, columns], kind="stable")[:count]
    rows, columns = rows[strongest], columns[strongest]
    around = smooth[
        rows[:, None, None] + _SAMPLE_OFFSETS[:, None], columns[:, None, None] + _SAMPLE_OFFSETS
    ]
    spots = np.column_stack([columns + left, rows + top])
    return Fingerprint(digest, spots, around.reshape(len(rows), len(_SAMPLE_OFFSETS) ** 2))


def arrange(prints: list[Fingerprint]) -> list[tuple[int, tuple[int, int]]]:
    """Return for each image the first of its group, and its own x and y in that one's pixels."""
    shifts: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    first_with: dict[str, int] = {}
    links = [
        (first_with.setdefault(one.digest, index), index, 0, 0) for index, one in enumerate(prints)
    ]
    for one, other, x, y in (*links, *_agreed_shifts(prints)):
        shifts[one].setdefault(other, np.array([x, y]))
        shifts[other].setdefault(one, -np.array([x, y]))
    placed: dict[int, tuple[int, tuple[int, int]]] = {}
    for first in range(len(prints)):
        waiting = [(first, np.zeros(2, int))]
        while waiting:
            index, origin = waiting.pop()
            if index not in placed:
                placed[index] = first, tuple(origin.tolist())
                waiting += [(other, origin + shift) for other, shift in shifts[index].items()]
    return [placed[index] for index in range(len(prints))]


def _agreed_shifts(prints: list[Fingerprint]) -> list[tuple[int, ...]]:
    owners = np.repeat(np.arange(len(prints)), [len(one.spots) for one in prints])
    if len(prints) < 2 or not len(owners):
        return []
    spots = np.concatenate([one.spots for one in prints])
    surroundings = np.concatenate([one.surroundings for one in prints])
    distances, alike = KDTree(surroundings).query(
        surroundings, k=6, p=np.inf, distance_upper_bound=_GREY_TOLERANCE
    )
    here, rank = np.nonzero(np.isfinite(distances))
    there = alike[here, rank]
    votes = np.column_stack([owners[here], owners[there], spots[here] - spots[there]])
    tally = Counter(map(tuple, votes[owners[here] != owners[there]].tolist()))
    return [shift for shift, count in tally.most_common() if count >= _LEAST_AGREEING_SPOTS]
