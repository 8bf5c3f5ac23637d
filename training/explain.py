"""The `explain` job: one tile of imagery with a heat map for each class."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from rasterio.transform import Affine
from torch import Tensor

from ..engine.imagery import Window
from ..engine.mosaic import open_mosaics
from ..engine.outputs import atomic_file
from ..engine.scale import WorkingImage
from ..engine.tiles import filled
from ..errors import InputError
from ..jobs.feedback import Feedback, Result
from ..jobs.model_tools import Explain
from ..models.load import find_model
from .export import load_network
from .grad_cam import heat_maps

_TRIES_PER_SIDE = 5
_PANELS_PER_ROW = 4


class _View(NamedTuple):
    image: Tensor
    """A whole tile from 0 to 1, mirrored where the raster ends."""
    shape: tuple[int, int]
    """The part of it that is inside the raster."""
    centre: tuple[float, float]


def explain(request: Explain, feedback: Feedback) -> Result:
    network, card = load_network(find_model(request.model))
    classes = len(card.classes)

    @torch.no_grad()
    def fullness(view: _View) -> float:
        return -float(network.evidence(network(view.image[None]), classes).softmax(1)[:, 0].mean())

    with open_mosaics([request.raster], request, feedback, card.value_range) as mosaics:
        if len(mosaics) > 1:
            raise InputError(f"{request.raster} holds several images. Give one of them.")
        image = WorkingImage.of(mosaics[0], card, request.resolution)
        view = max(_views(image, card.tile, request.at), key=fullness, default=None)
    if view is None:
        raise InputError(
            f"Found no imagery {'at that place ' if request.at else ''}in {request.raster}. Give "
            "the X and Y of a place that has some, in the raster's CRS (--at)."
        )

    background, *objects = heat_maps(network, view.image, classes).numpy()
    figure = _picture(view, [*zip(card.classes, objects, strict=True), ("background", background)])
    with atomic_file(request.output) as draft:
        figure.savefig(draft, dpi=120)
    x, y = view.centre
    return Result(
        f"Wrote {request.output}, which explains the tile around {x:.9g}, {y:.9g}.",
        {"output": str(request.output), "x": x, "y": y},
    )


def _views(image: WorkingImage, tile: int, at: tuple[float, ...]) -> Iterator[_View]:
    """Yield the tile around `at`, or tiles spread over the raster; only those with imagery."""
    height, width = image.imagery.shape
    # An image without georeferencing lies below the x axis, but its user counts rows downwards.
    flip = -1 if image.crs is None and image.transform.f == 0 else 1
    to_place = Affine.scale(1, flip) @ image.transform
    if at:
        column, row = ~to_place @ at
        rows, columns = (
            ([row], [column]) if 0 <= row <= height and 0 <= column <= width else ([], [])
        )
    else:
        rows, columns = _spread(height, tile), _spread(width, tile)
    for row, column in product(rows, columns):
        top = max(0, min(round(row - tile / 2), height - tile))
        left = max(0, min(round(column - tile / 2), width - tile))
        window = Window(top, left, min(top + tile, height), min(left + tile, width))
        pixels = image.imagery.read(window)
        if pixels.valid is None or pixels.valid.any():
            missing = [(0, 0), *((0, tile - side) for side in window.shape)]
            values = torch.tensor(np.pad(filled(pixels), missing, "symmetric"))
            yield _View(values / 255, window.shape, to_place @ (column, row))


def _spread(side: int, tile: int) -> list[float]:
    count = min(_TRIES_PER_SIDE, math.ceil(side / tile))
    return [(index + 0.5) * side / count for index in range(count)]


def _picture(view: _View, heats: list[tuple[str, np.ndarray]]) -> Figure:
    inside = slice(view.shape[0]), slice(view.shape[1])
    colours = view.image.permute(1, 2, 0).numpy()[inside]
    columns = min(1 + len(heats), _PANELS_PER_ROW)
    rows = math.ceil((1 + len(heats)) / columns)
    figure = Figure(figsize=(4 * columns + 1, 4.2 * rows), layout="constrained")
    first, *panels = figure.subplots(rows, columns, squeeze=False).flat
    for panel in first, *panels:
        panel.set_axis_off()
    first.imshow(colours)
    first.set_title("Imagery")
    for panel, (name, heat) in zip(panels, heats, strict=False):
        panel.imshow(colours.mean(2), cmap="gray", vmin=0, vmax=1)
        drawn = panel.imshow(heat[inside], cmap="inferno", vmin=0, vmax=1, alpha=0.7)
        panel.set_title(f"Evidence for {name}", parse_math=False)
    figure.colorbar(drawn, ax=panels, label="Share of the panel's strongest evidence", shrink=0.8)
    return figure
