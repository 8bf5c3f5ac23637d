"""Losses on pixels. Each is computed in fp32 and leaves out pixels with a negative label."""

import torch
from torch import Tensor

from ..errors import InputError

_DICE_SMOOTHING = 1e-5


def _log_true(log_probabilities: Tensor, labels: Tensor) -> Tensor:
    return log_probabilities.gather(1, labels.clamp(min=0)[:, None])[:, 0]


def known_mean(values: Tensor, known: Tensor) -> Tensor:
    """Return the mean where `known` is true, or 0 if it is nowhere."""
    return (values * known).sum() / known.sum().clamp(min=1)


def cross_entropy(log_probabilities: Tensor, labels: Tensor) -> Tensor:
    return known_mean(-_log_true(log_probabilities, labels), labels >= 0)


def focal(log_probabilities: Tensor, labels: Tensor) -> Tensor:
    log_true = _log_true(log_probabilities, labels)
    return known_mean(-0.5 * (1 - log_true.exp()).square() * log_true, labels >= 0)


def dice(log_probabilities: Tensor, labels: Tensor) -> Tensor:
    """One minus the mean Dice score of the classes, background included, over the whole batch."""
    probabilities = log_probabilities.exp() * (labels >= 0)[:, None]
    classes = torch.arange(probabilities.shape[1], device=labels.device)
    truth = labels[:, None] == classes[:, None, None]
    shared = (probabilities * truth).sum((0, 2, 3))
    total = (probabilities + truth).sum((0, 2, 3))
    return 1 - ((2 * shared + _DICE_SMOOTHING) / (total + _DICE_SMOOTHING)).mean()


_TERMS = {"ce": cross_entropy, "focal": focal, "dice": dice}


def pixel_loss(name: str, logits: Tensor, labels: Tensor) -> Tensor:
    """Score [N, 1 + K, H, W] logits against [N, H, W] labels with a sum such as "ce+dice"."""
    terms = name.split("+")
    if not _TERMS.keys() >= set(terms):
        raise InputError(f"There is no loss '{name}'. Join any of {', '.join(_TERMS)} with +.")
    log_probabilities = logits.float().contiguous().log_softmax(1)
    return torch.stack([_TERMS[term](log_probabilities, labels) for term in terms]).sum()
