"""The loss of an instance head: classes, boxes, distances to the sides, and masks."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..losses import known_mean
from .assignment import assign, objects_in
from .base import IGNORED, Batch
from .detections import BINS, MASK_STRIDE, Detections, cell_centres, complete_iou

_CLASS_WEIGHT, _BOX_WEIGHT, _SIDE_WEIGHT, _MASK_WEIGHT = 0.5, 7.5, 1.5, 7.5


def instance_loss(outputs: Detections, batch: Batch) -> Tensor:
    with torch.autocast(batch.images.device.type, enabled=False):
        return _loss(Detections(*(output.float() for output in outputs)), batch)


def _loss(outputs: Detections, batch: Batch) -> Tensor:
    points, strides = outputs.anchors()
    boxes = torch.cat(outputs.corners(points, strides), 1).transpose(1, 2)
    objects = objects_in(batch)
    owners, quality = assign(objects, boxes, outputs.scores.sigmoid(), points)
    positive = owners > 0

    wanted = torch.zeros_like(outputs.scores)
    wanted.scatter_(1, objects.classes.gather(1, owners)[:, None], quality[:, None])
    x, y = points.long()
    known = (batch.classes[:, y, x] != IGNORED) | positive
    class_loss = F.binary_cross_entropy_with_logits(
        outputs.scores, wanted, known[:, None].float(), reduction="sum"
    )

    # The other terms need only the positives, padded to the same number in every crop. With none,
    # one padding anchor still gives every weight a gradient, which several GPUs require.
    chosen = owners.topk(max(int(positive.sum(1).max()), 1)).indices
    owners, quality = owners.gather(1, chosen), quality.gather(1, chosen)
    true_boxes = objects.boxes.take_along_dim(owners[..., None], 1)
    box_loss = 1 - complete_iou(boxes.take_along_dim(chosen[..., None], 1), true_boxes)
    origins = points.T[chosen]
    reach = torch.cat([origins - true_boxes[..., :2], true_boxes[..., 2:] - origins], 2)
    sides = outputs.sides.permute(0, 3, 1, 2).take_along_dim(chosen[..., None, None], 1)
    side_loss = _distribution_loss(sides, reach / strides[chosen][..., None])

    coefficients = outputs.coefficients.transpose(1, 2).take_along_dim(chosen[..., None], 1)
    masks = coefficients @ outputs.prototypes.flatten(2)
    coverage = _coverage(batch.instances, objects.boxes.shape[1])
    mask_loss = _mask_loss(masks, coverage.take_along_dim(owners[..., None], 1), true_boxes, batch)

    located = (quality * (_BOX_WEIGHT * box_loss + _SIDE_WEIGHT * side_loss)).sum()
    detected = (_CLASS_WEIGHT * class_loss + located) / quality.sum().clamp(min=1)
    return len(owners) * (detected + _MASK_WEIGHT * known_mean(mask_loss, owners > 0))


def _distribution_loss(logits: Tensor, distances: Tensor) -> Tensor:
    """Cross-entropy against the two bins on either side of each distance."""
    bins = torch.arange(BINS, device=logits.device)
    wanted = (1 - (distances.clamp(0, BINS - 1.01)[..., None] - bins).abs()).clamp(min=0)
    return -(wanted * logits.log_softmax(-1)).sum(-1).mean(-1)


def _coverage(instances: Tensor, count: int) -> Tensor:
    """Return [N, count, cells]: the share of each mask cell that each object covers."""
    numbers = F.pixel_unshuffle(instances[:, None], MASK_STRIDE).flatten(2)
    coverage = torch.zeros(len(numbers), count, numbers.shape[2], device=numbers.device)
    return coverage.scatter_add_(1, numbers, torch.ones_like(numbers).float()) / MASK_STRIDE**2


def _mask_loss(logits: Tensor, wanted: Tensor, boxes: Tensor, batch: Batch) -> Tensor:
    """Return each mask's mean error in its box and one cell around, where the outline is drawn."""

    def near(axis: int) -> Tensor:
        centres = cell_centres(batch.classes.shape[2 - axis], MASK_STRIDE, boxes.device)
        low, high = boxes[..., axis, None], boxes[..., axis + 2, None]
        return (centres > low - MASK_STRIDE) & (centres < high + MASK_STRIDE)

    known = F.avg_pool2d((batch.classes != IGNORED)[:, None].float(), MASK_STRIDE)
    weights = ((near(1)[..., None] & near(0)[..., None, :]) * known).flatten(2)
    errors = F.binary_cross_entropy_with_logits(logits, wanted, weights, reduction="none")
    return errors.sum(2) / weights.sum(2).clamp(min=1)
