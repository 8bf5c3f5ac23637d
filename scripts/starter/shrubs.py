"""Leaving the plots' unboxed shrubs and small trees out of the loss."""

from dataclasses import replace

import numpy as np
import shapely
from plots import inside

from tussock.engine.backend import Backend
from tussock.models.card import Card
from tussock.training.patch import Patch
from tussock.training.scoring import predict


def without_unboxed_plants(patch: Patch, scout: Backend, card: Card) -> Patch:
    """Mark as unknown what a briefly trained model takes for a crown, if it is also green."""
    found = predict(patch, scout, card.model_copy(update={"min_score": 0.2})).polygons
    drawn = shapely.union_all(patch.outlines)
    red, green, blue = patch.image.astype(np.float32)
    greenness = (2 * green - red - blue) / (red + green + blue + 1)
    is_drawn, unknown = inside(patch.outlines, green.shape), ~patch.labelled
    least = np.percentile(greenness[is_drawn], 25)
    for polygon in found[shapely.area(found & drawn) < 0.1 * shapely.area(found)]:
        if np.median(greenness[pixels := inside(polygon, green.shape)]) > least:
            unknown |= pixels & ~is_drawn
    return replace(patch, labelled=~unknown)
