"""The pictures that a training run leaves."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..analysis.accuracy import Outlines
from ..engine.outputs import atomic_file
from ..engine.overlay import draw_outlines, picture_of
from .checkpoint import History
from .patch import Patch

_MOST_PATCHES = 6
_PANEL_PIXELS = 700
_COLOURS = {"your labels": (0, 220, 255), "the model": (255, 225, 0)}


def _save(figure: Figure, path: Path) -> None:
    with atomic_file(path) as draft:
        figure.savefig(draft, dpi=100, pil_kwargs={"compress_level": 2})


def draw_curves(histories: Sequence[History], seeds: Sequence[int], path: Path) -> None:
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for number, (history, seed) in enumerate(zip(histories, seeds, strict=True)):
        seconds, training, validation = np.array(history.curve).T
        axes.plot(seconds, training, f"C{number}--", label=f"training, seed {seed}")
        axes.plot(seconds, validation, f"C{number}o-", label=f"validation, seed {seed}")
    axes.set(xlabel="Seconds", ylabel="Loss")
    axes.legend()
    _save(figure, path)


def draw_validation(patches: Sequence[Patch], predictions: Sequence[Outlines], path: Path) -> None:
    """Show the patches with the most objects; ground that was not scored is dimmed."""
    shown = sorted(range(len(patches)), key=lambda at: -len(patches[at].outlines))[:_MOST_PATCHES]
    columns = min(3, len(shown))
    rows = math.ceil(len(shown) / columns)
    figure = Figure(
        (columns * _PANEL_PIXELS / 100, rows * _PANEL_PIXELS / 100 + 0.6), layout="constrained"
    )
    for panel, at in enumerate(shown, 1):
        patch = patches[at]
        zoom = _PANEL_PIXELS / max(patch.valid.shape)
        picture = picture_of(np.where(patch.labelled, patch.image, patch.image // 2), zoom)
        for polygons, colour in zip(
            (patch.outlines, predictions[at].polygons), _COLOURS.values(), strict=True
        ):
            draw_outlines(picture, polygons, colour, zoom)
        axes = figure.add_subplot(rows, columns, panel)
        axes.imshow(picture)
        axes.set_title(patch.name, parse_math=False)
        axes.set_axis_off()
    lines = [
        Line2D([], [], color=tuple(np.divide(colour, 255)), lw=3) for colour in _COLOURS.values()
    ]
    figure.legend(lines, _COLOURS, loc="outside lower center", ncols=2)
    _save(figure, path)
