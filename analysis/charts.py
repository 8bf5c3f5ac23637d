"""Charts, kept as numbers until a page draws them."""

import io
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# Okabe and Ito's colours, which readers with any colour vision can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000")
_MOST_POINTS = 2000


@dataclass(frozen=True)
class Picture:
    content: bytes
    media_type: str
    caption: str
    legend: dict[str, str] = field(default_factory=dict)
    """Names and their CSS colours. The page writes them, so any script or symbol shows."""
    size: str = "chart"
    """One of map, chart and thumbnail."""


@dataclass(frozen=True)
class Chart:
    kind: str
    """One of agreement (points with the 1:1 line), lines and histogram (x holds the edges)."""
    caption: str
    x_label: str
    y_label: str
    series: dict[str, Any]
    """Each name's x and y values."""
    logarithmic: bool = False


def thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    step = len(x) // _MOST_POINTS + 1
    return x[::step], y[::step]


def draw(chart: Chart) -> Picture:
    # Imported late, because it takes as long as most analyses do.
    from matplotlib import figure, rc_context, ticker

    legend = {name: COLOURS[at % len(COLOURS)] for at, name in enumerate(chart.series)}
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tussock", "font.size": 10}):
        sheet = figure.Figure(
            (3.9, 3.6 if chart.kind == "agreement" else 2.8), layout="constrained"
        )
        axes = sheet.subplots()
        for name, values in chart.series.items():
            x, y = (np.array(one, float) for one in values)
            if chart.kind == "agreement":
                axes.scatter(x, y, 16, legend[name], alpha=0.7, linewidths=0, clip_on=False)
            elif chart.kind == "lines":
                axes.plot(x, y, color=legend[name], clip_on=False)
            else:
                axes.yaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
                axes.stairs(y, x, color=legend[name], fill=True, alpha=0.25)
                axes.stairs(y, x, color=legend[name])
        if chart.kind == "agreement":
            top = max(axes.get_xlim()[1], axes.get_ylim()[1])
            axes.axline((0, 0), slope=1, color="#666", linewidth=1, linestyle="--")
            axes.set(xlim=(0, top), ylim=(0, top), aspect="equal")
        elif chart.kind == "lines":
            axes.set(xlim=(0, 1), ylim=(0, 1))
        if chart.logarithmic:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
            axes.xaxis.set_minor_formatter(ticker.NullFormatter())
        axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
        axes.spines[["top", "right"]].set_visible(False)
        drawing = io.BytesIO()
        sheet.savefig(drawing, format="svg", metadata={"Date": None, "Creator": None})
    shown = legend if len(legend) > 1 else {}
    return Picture(drawing.getvalue(), "image/svg+xml", chart.caption, shown)
