"""Objects, or parts of them, as the pixel sides along their boundaries.

Such a side is a crack. Its key, 4 × (row × width + column) + side, is the same in every block, so
pieces join exactly: the cracks that they share cancel, and the rest are the whole object's.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .imagery import Window
from .regions import CERTAIN, Regions, linked_groups

OUTWARD = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
"""The step in rows and columns across each side: top, right, bottom, left."""
_SETTLED, _TOUCHES, CONTINUES = 0, 1, 2
# Keeping vertices off the pixel centres keeps rings from touching, and so valid.
_NEAREST = 0.02
FEWEST_CRACKS_TO_JOIN = 100_000
MOST_CRACKS = 20_000_000
"""Of what is still unfinished. Outlining takes about 250 bytes for each."""


@dataclass(frozen=True)
class Pieces:
    keys: NDArray[np.int64]
    """Per crack, in rising order."""
    owners: NDArray[np.intp]
    reach: NDArray[np.float32]
    """How far from the pixel's centre the outline crosses, in pixels."""
    seams: NDArray[np.int8]
    """What lies across a crack on a block's border, until the other block has answered."""
    sums: NDArray[np.float64]
    """Per piece: confidence, then the pixels of each class."""
    maxima: NDArray[np.uint16]
    """Per piece: peak, and whether it touches the edge of the imagery."""

    def __len__(self) -> int:
        return len(self.sums)

    @property
    def is_open(self) -> NDArray[np.bool_]:
        return np.bincount(self.owners[self.seams != _SETTLED], minlength=len(self)) > 0

    def select(self, chosen: NDArray[np.bool_]) -> "Pieces":
        kept = chosen[self.owners]
        owners = (np.cumsum(chosen) - 1)[self.owners[kept]]
        cracks = self.keys[kept], owners, self.reach[kept], self.seams[kept]
        return Pieces(*cracks, self.sums[chosen], self.maxima[chosen])

    def awaited_pixels(self, width: int) -> NDArray[np.int64]:
        """Return the rows and columns, in other blocks, on which the open pieces depend."""
        return np.stack(np.divmod(_mirrored(self.keys[self.seams != _SETTLED], width) // 4, width))

    @classmethod
    def joined(cls, parts: list[Self], width: int) -> "Pieces":
        keys, owners, reach, seams, sums, maxima = (
            np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)
        )
        starts = np.cumsum([0] + [len(part) for part in parts[:-1]])
        owners += np.repeat(starts, [len(part.keys) for part in parts])
        order = np.argsort(keys, kind="stable")
        keys, owners, reach, seams = keys[order], owners[order], reach[order], seams[order]

        # Only a crack with an object on its other side can have a twin, and it lies halfway.
        shared = np.flatnonzero(reach == 0.5)
        twins, has_twin = find_keys(keys, _mirrored(keys[shared], width))
        # Left of the first column lies the last one of the row above.
        same_row = keys[shared] // (4 * width) == keys[twins] // (4 * width)
        has_twin &= same_row | (keys[shared] % 2 == 0)
        shared, twins = shared[has_twin], twins[has_twin]
        continues = seams[shared] == CONTINUES
        groups = linked_groups(len(sums), owners[shared[continues]], owners[twins[continues]])
        owners = groups[owners]
        seams[shared] = _SETTLED
        kept = np.ones(len(keys), bool)
        kept[shared] = owners[shared] != owners[twins]

        count = groups.max(initial=-1) + 1
        total, highest = np.zeros((count, sums.shape[1])), np.zeros((count, 2), np.uint16)
        np.add.at(total, groups, sums)
        np.maximum.at(highest, groups, maxima)
        return Pieces(keys[kept], owners[kept], reach[kept], seams[kept], total, highest)


def find_keys(keys: np.ndarray, wanted: np.ndarray) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Return where each wanted key is among the sorted ones, and whether it is there at all."""
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return places, keys[places] == wanted


def _mirrored(keys: NDArray[np.int64], width: int) -> NDArray[np.int64]:
    """Return the same cracks as the pixels across them know them."""
    return (keys ^ 2) + 4 * (OUTWARD @ (width, 1))[keys & 3]


def cut_pieces(
    regions: Regions,
    valid: NDArray[np.bool_] | None,
    block: Window,
    width: int,
    threshold: float,
    class_count: int,
) -> Pieces:
    """Describe what lies in a block. The maps cover the block and one pixel around it."""
    labels = np.ascontiguousarray(regions.labels)
    own = labels > 0
    own[[0, -1]] = own[:, [0, -1]] = False
    pixels = np.flatnonzero(own)
    label, is_own = labels.ravel(), own.ravel()
    pixel_labels = label[pixels]
    is_present = np.bincount(pixel_labels) > 0
    numbers = np.cumsum(is_present) - 1
    count, pixel_owners = np.count_nonzero(is_present), numbers[pixel_labels]

    steps = OUTWARD @ (labels.shape[1], 1)
    is_crack = np.empty((len(pixels), 4), bool)
    inner = label * is_own
    for side, step in enumerate(steps):
        np.not_equal(inner[pixels + step], pixel_labels, out=is_crack[:, side])
    at, sides = np.divmod(np.flatnonzero(is_crack), 4)
    inside, owners = pixels[at], pixel_owners[at]
    outside = inside + steps[sides]

    probability = regions.probability.ravel()
    high, low = probability[inside].astype(np.float32), probability[outside]
    reach = ((high - threshold * CERTAIN) / np.maximum(high - low, 1)).clip(_NEAREST, 1 - _NEAREST)
    meets_object = label[outside] > 0
    meets_edge = np.zeros(len(at), bool) if valid is None else ~valid.ravel()[outside]
    reach[meets_object | meets_edge] = 0.5
    kinds = np.where(label[outside] == label[inside], CONTINUES, _TOUCHES)
    seams = (kinds * (meets_object & ~is_own[outside])).astype(np.int8)

    classes = 0 if regions.classes is None else regions.classes.ravel()[pixels]
    votes = np.bincount(pixel_owners * class_count + classes, minlength=count * class_count)
    confidence = np.bincount(pixel_owners, regions.confidence.ravel()[pixels], count)
    peak, truncated = np.zeros((2, count), np.uint16)
    truncated[owners[meets_edge]] = 1
    if regions.peak is None:
        peak[:] = CERTAIN
    else:
        np.maximum.at(peak, pixel_owners, regions.peak.ravel()[pixels])

    rows, columns = np.divmod(inside, labels.shape[1])
    keys = 4 * ((rows + block.top - 1) * width + columns + block.left - 1) + sides
    sums = np.c_[confidence, votes.reshape(count, class_count)]
    return Pieces(keys, owners, reach, seams, sums, np.c_[peak, truncated])
