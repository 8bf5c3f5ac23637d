"""Task-aligned assignment: which anchors learn which object."""

from typing import NamedTuple

import torch
from torch import Tensor

from .base import Batch
from .detections import STRIDES, complete_iou

_ANCHORS_PER_OBJECT = 10


class Objects(NamedTuple):
    """A batch's objects by their numbers, padded to G per crop. Number 0 is never present."""

    boxes: Tensor
    """[N, G, 4]: left, top, right, bottom in pixels."""
    classes: Tensor
    """[N, G], counted from 0."""
    present: Tensor


class Assignment(NamedTuple):
    owners: Tensor
    """[N, A]: the number of each anchor's object, or 0."""
    quality: Tensor
    """[N, A]: the score that the anchor should give its object's class."""


def objects_in(batch: Batch) -> Objects:
    crops = len(batch.instances)
    count = int(batch.instances.max()) + 1

    def span(numbers: Tensor) -> tuple[Tensor, Tensor]:
        side = numbers.shape[2]
        met = numbers.new_zeros((crops, count, side), dtype=torch.uint8).scatter_(1, numbers, 1)
        return met.argmax(2), side - met.flip(2).argmax(2)

    left, right = span(batch.instances)
    top, bottom = span(batch.instances.transpose(1, 2))
    classes = batch.classes.new_zeros(crops, count).scatter_reduce_(
        1, batch.instances.flatten(1), batch.classes.flatten(1), "amax"
    )
    classes[:, 0] = 0
    boxes = torch.stack([left, top, right, bottom], 2).float()
    return Objects(boxes, (classes - 1).clamp(min=0), classes > 0)


@torch.no_grad()
def assign(objects: Objects, boxes: Tensor, scores: Tensor, points: Tensor) -> Assignment:
    """Give each object the anchors inside it that already predict it best.

    `boxes` is [N, A, 4], `scores` [N, K, A] probabilities and `points` [2, A].
    """
    low, high = objects.boxes[..., :2, None], objects.boxes[..., 2:, None]
    # An object narrower than a cell could otherwise hold no anchor and never be learned.
    reach = ((high - low) / 2).clamp(min=STRIDES[0] / 2 + 0.01)
    inside = ((points - (low + high) / 2).abs() < reach).all(2) & objects.present[..., None]

    overlap = complete_iou(boxes[:, None], objects.boxes[:, :, None]).clamp(min=0)
    confidence = scores.take_along_dim(objects.classes[..., None], 1)
    alignment = confidence.sqrt() * overlap**6
    best = alignment.where(inside, -1).topk(min(_ANCHORS_PER_OBJECT, points.shape[1])).indices
    claimed = torch.zeros_like(inside).scatter_(2, best, True) & inside

    # Where nothing claims an anchor, the first maximum is object 0.
    owners = overlap.where(claimed, -1).argmax(1, keepdim=True)
    owned = torch.zeros_like(claimed).scatter_(1, owners, True) & claimed
    alignment, overlap = alignment * owned, overlap * owned
    top = alignment.amax(2, keepdim=True).clamp(min=torch.finfo(alignment.dtype).tiny)
    quality = alignment / top * overlap.amax(2, keepdim=True)
    return Assignment(owners[:, 0], quality.amax(1))
