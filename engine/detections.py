"""One tile's instances, from boxes and prototype masks."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ..errors import ModelError
from ..models.card import Card
from .imagery import Window
from .regions import components

_DUPLICATE_BOX_IOU = 0.7
_LOWEST_SCORE = 0.001
# Logits per pixel outside the box: steep, yet with room for a sub-pixel edge.
_BOX_EDGE_SLOPE = 4


@dataclass(frozen=True)
class Detection:
    window: Window
    probability: NDArray[np.float32]
    mask: NDArray[np.bool_]
    score: float
    class_index: int

    def mask_in(self, window: Window) -> NDArray[np.bool_]:
        part = window.intersection(self.window)
        return np.zeros((0, 0), bool) if part.is_empty else self.mask[part.within(self.window)]


def detect(outputs: list[np.ndarray], tile: Window, card: Card, listed: bool) -> list[Detection]:
    """Return disjoint, connected instances in the raster's pixels, the likeliest first."""
    table, prototypes = outputs
    lowest = max(card.min_score, _LOWEST_SCORE)
    read = _listed_rows if listed else _anchors
    corners, scores, classes, coefficients = read(table, len(prototypes), lowest)
    if not len(scores):
        return []
    boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    taken = np.zeros(tile.shape, bool)
    detections = []
    for at in cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), 0, _DUPLICATE_BOX_IOU):
        window, probability = _mask_in_box(corners[at], coefficients[at], prototypes, card.tile)
        place = window.within(Window(0, 0, *tile.shape))
        mask = _free_part(probability > card.threshold, taken[place])
        if mask is not None:
            taken[place] |= mask
            probability[(probability > card.threshold) & ~mask] = 0
            moved = Window(*np.add(window, tile[:2] * 2).tolist())
            class_index = min(int(classes[at]), len(card.classes) - 1)
            detections.append(Detection(moved, probability, mask, float(scores[at]), class_index))
    return detections


def _anchors(table: np.ndarray, prototypes: int, lowest: float) -> tuple[np.ndarray, ...]:
    rows = table[:, table[4:-prototypes].max(axis=0) >= lowest].T.astype(np.float32)
    centres, halves, scores = rows[:, :2], rows[:, 2:4] / 2, rows[:, 4:-prototypes]
    corners = np.hstack([centres - halves, centres + halves])
    return corners, scores.max(axis=1), scores.argmax(axis=1), rows[:, -prototypes:]


def _listed_rows(table: np.ndarray, prototypes: int, lowest: float) -> tuple[np.ndarray, ...]:
    rows = table[table[:, 4] >= lowest]
    if len(rows) == len(table):
        raise ModelError(
            f"The model lists at most {len(table)} objects per tile, and a tile here is full, so "
            "some would be lost. Export it again with nms=False, or with a higher max_det."
        )
    return rows[:, :4], rows[:, 4], rows[:, 5], rows[:, -prototypes:]


def _mask_in_box(
    corners: np.ndarray, coefficients: np.ndarray, prototypes: np.ndarray, tile: int
) -> tuple[Window, NDArray[np.float32]]:
    cells = prototypes.shape[-1]
    scale = tile // cells
    spans = []
    for low, high in corners.reshape(2, 2).T.tolist():
        first = min(max(int(low // scale) - 1, 0), cells - 1)
        spans.append(slice(first, min(max(int(high // scale) + 2, first + 1), cells)))
    crop = prototypes[:, spans[1], spans[0]]
    coarse = np.einsum("m,mhw->hw", coefficients, crop, dtype=np.float32)
    logits = cv2.resize(coarse, None, fx=scale, fy=scale, interpolation=cv2.INTER_LINEAR)
    (left, right), (top, bottom) = ((span.start * scale, span.stop * scale) for span in spans)
    x, y = (np.arange(*span, dtype=np.float32) + 0.5 for span in [(left, right), (top, bottom)])
    depth_x = np.minimum(x - corners[0], corners[2] - x)
    depth_y = np.minimum(y - corners[1], corners[3] - y)
    logits = np.minimum(logits, _BOX_EDGE_SLOPE * np.minimum(depth_y[:, None], depth_x))
    return Window(top, left, bottom, right), 0.5 + 0.5 * np.tanh(logits / 2)


def _free_part(mask: NDArray[np.bool_], taken: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
    """Return the largest piece that no likelier instance holds; None if those hold most of it."""
    free = mask & ~taken
    if 2 * np.count_nonzero(free) <= np.count_nonzero(mask):
        return None
    pieces = components(free)
    return pieces == np.bincount(pieces.ravel())[1:].argmax() + 1
