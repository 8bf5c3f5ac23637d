"""What became of each object, given which objects overlap."""

from dataclasses import dataclass

import numpy as np

from .links import Overlaps
from .overlay import Indices

FATES = ("kept", "new", "lost", "split", "merged", "uncertain")
KEPT, NEW, LOST, SPLIT, MERGED, UNCERTAIN = range(len(FATES))
REASONS = (
    None,
    "not surveyed on both dates",
    "score near the limit",
    "size near the limit",
    "partly overlaps an object without a partner",
    "class differs",
    "both split and merged",
)
SURE, SEEN_ONCE, WEAK, MARGINAL, GRAZED, RECLASSED, REGROUPED = range(len(REASONS))
NONE = -1
_LINKING_SHARE = 0.3


@dataclass(frozen=True)
class Fates:
    """A row for each pair of objects, and for each object without a partner (`NONE`)."""

    before: Indices
    after: Indices
    fate: np.ndarray
    reason: np.ndarray

    @property
    def paired(self) -> np.ndarray:
        return (self.before != NONE) & (self.after != NONE)

    def doubt(self, rows: np.ndarray, reason: int) -> None:
        """Make rows uncertain. The first reason given stands."""
        self.reason[rows & (self.reason == SURE)] = reason
        self.fate[rows] = UNCERTAIN


def _best_links(
    overlaps: Overlaps, before_sure: np.ndarray, after_sure: np.ndarray
) -> tuple[Indices, Indices]:
    """Link each object to the one that covers most of it, or that it covers most.

    A doubtful object needs to be chosen in return, or every speck would make a split or a merger.
    """
    sure = before_sure[overlaps.before], after_sure[overlaps.after]
    order = np.lexsort((-overlaps.share, ~(sure[0] & sure[1])))
    order = order[overlaps.share[order] >= _LINKING_SHARE]
    best = np.zeros((2, len(overlaps.share)), bool)
    for chosen, side in zip(best, (overlaps.before, overlaps.after), strict=True):
        chosen[order[np.unique(side[order], return_index=True)[1]]] = True
    linked = best.all(axis=0) | (best & sure).any(axis=0)
    return overlaps.before[linked], overlaps.after[linked]


def assign_fates(overlaps: Overlaps, before_sure: np.ndarray, after_sure: np.ndarray) -> Fates:
    """The masks tell which objects are well clear of the limits of detection."""
    i, j = _best_links(overlaps, before_sure, after_sure)
    before_count, after_count = len(before_sure), len(after_sure)
    heirs, forebears = np.bincount(i, minlength=before_count), np.bincount(j, minlength=after_count)
    splits, merges = heirs[i] > 1, forebears[j] > 1
    lost, new = np.flatnonzero(heirs == 0), np.flatnonzero(forebears == 0)
    linked = np.select([splits, merges], [SPLIT, MERGED], KEPT)
    fates = Fates(
        np.r_[i, lost, np.full(len(new), NONE)],
        np.r_[j, np.full(len(lost), NONE), new],
        np.r_[linked, np.full(len(lost), LOST), np.full(len(new), NEW)].astype(np.int8),
        np.zeros(len(i) + len(lost) + len(new), np.int8),
    )
    fates.doubt(np.r_[splits & merges, np.zeros(len(lost) + len(new), bool)], REGROUPED)
    # A death beside a birth is as likely one object whose outline has slipped.
    grazing = (heirs[overlaps.before] == 0) & (forebears[overlaps.after] == 0)
    grazed = np.isin(fates.before, overlaps.before[grazing])
    fates.doubt(grazed | np.isin(fates.after, overlaps.after[grazing]), GRAZED)
    return fates


def shared_areas(fates: Fates, before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each row's two areas. An object in several rows is divided, so that sums hold."""
    earlier, later = np.r_[before, 0][fates.before], np.r_[after, 0][fates.after]
    rows = np.flatnonzero(fates.paired)
    i, j = fates.before[rows], fates.after[rows]
    earlier[rows] *= after[j] / np.bincount(i, after[j])[i]
    later[rows] *= before[i] / np.bincount(j, before[i])[j]
    return earlier, later
