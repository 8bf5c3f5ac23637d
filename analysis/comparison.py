"""Predicted outlines laid over reference ones. Each pair is intersected once, for all metrics."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from .accuracy import AreaAgreement, Matching, Outlines, Tally
from .overlay import (
    Indices,
    Zones,
    areal,
    centred_in,
    clip,
    overlapping_pairs,
    shared_areas,
    subtract,
    without_overlaps,
)
from .parallel import by_rows


class _Pairs(NamedTuple):
    """Two sets of polygons, and the area that `ours[i]` shares with `theirs[j]`."""

    ours: np.ndarray
    theirs: np.ndarray
    i: Indices
    j: Indices
    areas: np.ndarray

    def where(self, kept: NDArray[np.bool_]) -> "_Pairs":
        return self._replace(i=self.i[kept], j=self.j[kept], areas=self.areas[kept])

    def shared(self) -> np.ndarray:
        """Snapped to a fine grid: cut edges nearly coincide, which can mislead a plain overlay."""
        ours, theirs = areal(self.ours[self.i]), areal(self.theirs[self.j])
        farthest = np.nanmax(np.abs(shapely.bounds(ours)), initial=1)
        snapped = partial(shapely.intersection, grid_size=2.0 ** (np.ceil(np.log2(farthest)) - 44))
        return areal(by_rows(snapped, ours, theirs))


def _tally(both: float, ours: float, theirs: float) -> Tally:
    return Tally(float(both), max(float(ours - both), 0), max(float(theirs - both), 0))


@dataclass(frozen=True)
class Comparison:
    """Objects count by their parts on labelled ground, which by default is everywhere."""

    predicted: Outlines
    reference: Outlines
    labelled: shapely.Geometry | None = None

    @cached_property
    def _pairs(self) -> _Pairs:
        ours, theirs = (
            side.polygons if self.labelled is None else clip(side.polygons, self.labelled)
            for side in (self.predicted, self.reference)
        )
        i, j = shapely.STRtree(theirs).query(ours)
        pairs = _Pairs(ours, theirs, i, j, shared_areas(ours[i], theirs[j]))
        return pairs.where(pairs.areas > 0)

    @cached_property
    def _alike(self) -> _Pairs:
        pairs = self._pairs
        return pairs.where(self.predicted.classes[pairs.i] == self.reference.classes[pairs.j])

    @cached_property
    def _overlaps(self) -> list[tuple[Indices, Indices]]:
        """Those within each side."""
        return [overlapping_pairs(polygons) for polygons in self._pairs[:2]]

    @cached_property
    def _disjoint(self) -> _Pairs:
        return _cut(self._pairs, self._overlaps)

    def _counts(self, polygons: np.ndarray) -> NDArray[np.bool_]:
        if self.labelled is None:
            return np.ones(len(polygons), bool)
        return centred_in(polygons, self.labelled)

    @cached_property
    def matching(self) -> Matching:
        predicted, reference = self.predicted, self.reference
        ours, theirs, i, j, both = self._alike
        return Matching(
            np.full(len(ours), np.nan) if predicted.scores is None else predicted.scores,
            predicted.classes,
            self._counts(predicted.polygons),
            reference.classes,
            self._counts(reference.polygons),
            i,
            j,
            both / (shapely.area(ours)[i] + shapely.area(theirs)[j] - both),
        )

    def area_tally(self) -> Tally:
        """Object against background, whatever the class. Overlaps count once."""
        pairs = self._disjoint
        return _tally(pairs.areas.sum(), *(shapely.area(side).sum() for side in pairs[:2]))

    def area_agreement(self) -> AreaAgreement:
        classes = self.predicted.classes, self.reference.classes
        within_classes = []
        for of, (later, earlier) in zip(classes, self._overlaps, strict=True):
            alike = of[later] == of[earlier]
            within_classes.append((later[alike], earlier[alike]))
        pairs = _cut(self._alike, within_classes)
        tallies = {
            name: _tally(
                pairs.areas[classes[0][pairs.i] == name].sum(),
                shapely.area(pairs.ours[classes[0] == name]).sum(),
                shapely.area(pairs.theirs[classes[1] == name]).sum(),
            )
            for name in sorted({*classes[0].tolist(), *classes[1].tolist()})
        }
        # Two classes can agree on the same ground only where both sides have overlaps.
        doubtful = np.isin(pairs.i, self._overlaps[0]) & np.isin(pairs.j, self._overlaps[1])
        agreed = pairs.areas[~doubtful].sum()
        agreed += shapely.area(without_overlaps(pairs.where(doubtful).shared())).sum()
        ground = float(shapely.area(self.labelled))
        return AreaAgreement(ground, self.area_tally(), tallies, float(agreed))

    def tile_tallies(self, tiles: np.ndarray) -> list[Tally]:
        """Return the areas of object against background in each tile."""
        pairs, zones = self._disjoint, Zones(tiles)
        ours, theirs = zones.areas(pairs.ours), zones.areas(pairs.theirs)
        # What an object shares lies in its tile, unless that holds only a part of it.
        polygon, tile, area = ours
        is_whole = area == shapely.area(pairs.ours)[polygon]
        is_whole &= np.bincount(polygon, area > 0)[polygon] == 1
        home = np.full(len(pairs.ours), -1)
        home[polygon[is_whole]] = tile[is_whole]
        at_home = home[pairs.i] >= 0
        totals = [
            np.bincount(tile, area, len(tiles))
            for _, tile, area in (zones.areas(pairs.where(~at_home).shared()), ours, theirs)
        ]
        totals[0] = totals[0] + np.bincount(
            home[pairs.i[at_home]], pairs.areas[at_home], len(tiles)
        )
        return [_tally(*row) for row in zip(*totals, strict=True)]


def _cut(pairs: _Pairs, overlaps: list[tuple[Indices, Indices]]) -> _Pairs:
    """Take each side's overlaps out of the later polygon, and measure anew what that changes."""
    ours, theirs = subtract(pairs.ours, *overlaps[0]), subtract(pairs.theirs, *overlaps[1])
    changed = np.isin(pairs.i, overlaps[0][0]) | np.isin(pairs.j, overlaps[1][0])
    cut = _Pairs(ours, theirs, pairs.i, pairs.j, pairs.areas.copy())
    cut.areas[changed] = shapely.area(cut.where(changed).shared())
    return cut.where(cut.areas > 0)
