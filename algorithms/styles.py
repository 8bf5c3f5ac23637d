"""How results look on top of imagery, and what their fields are called."""

from collections.abc import Iterable
from itertools import cycle

from qgis.core import (
    NULL,
    Qgis,
    QgsCategorizedSymbolRenderer,
    QgsEditorWidgetSetup,
    QgsFillSymbol,
    QgsGraduatedSymbolRenderer,
    QgsMarkerSymbol,
    QgsRendererCategory,
    QgsRendererRange,
    QgsSingleSymbolRenderer,
    QgsSymbol,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QMetaType
from qgis.PyQt.QtGui import QColor

# Colours that plants and soil do not have, and that differ for colour-blind eyes too.
_COLOURS = ("#ffe119", "#f032e6", "#42d4f4", "#f58231", "#4363d8", "#fabed4", "#e6194b", "#aaffc3")
_COVER_COLOURS = ("#f7f3c1", "#b5dba0", "#57b5b0", "#2f7bb0", "#27348b")
_MEANINGS = {
    "#42d4f4": ("hit", "kept"),
    "#f032e6": ("miss", "lost"),
    "#ffe119": ("false alarm", "new"),
    "#f58231": ("split",),
    "#4363d8": ("merged",),
    "#bbbbbb": ("uncertain", "ignored"),
}
_CATEGORY_FIELDS = ("fate", "outcome", "class")
_OUTLINED_LAYERS = {
    "surveyed": "#4363d8",
    "areas": "#42d4f4",
    "review": "#f58231",
    "quadrats": "#f032e6",
}
_MAX_CATEGORIES = 50
MOST_WITH_WIDE_OUTLINES = 50_000
_UNITS = {
    "_per_ha": "per ha",
    "_per_m2": "per m²",
    "_m2": "m²",
    "_m": "m",
    "_ha": "ha",
    "_pct": "%",
}
_SPELLINGS = {"id": "ID", "iou": "IoU", "f1": "F1", "r2": "R²", "rmse": "RMSE"}
_ALIASES = {
    "fid": "",
    "score": "Score (0 to 1)",
    "shape_index": "Shape index (1 = disc)",
    "truncated": "Cut by the imagery's edge",
}


def alias(field: str) -> str:
    """Return a caption with its unit, such as "Area (m²)" for area_m2."""
    if field in _ALIASES:
        return _ALIASES[field]
    for ending, unit in _UNITS.items():
        if field.endswith(ending):
            return f"{alias(field.removesuffix(ending))} ({unit})"
    words = " ".join(_SPELLINGS.get(word, word) for word in field.split("_"))
    return words[:1].upper() + words[1:]


def apply_style(layer: QgsVectorLayer, kind: str) -> None:
    """`kind` is the layer's name in the job's GeoPackage."""
    names = layer.fields().names()
    for index, field in enumerate(layer.fields()):
        layer.setFieldAlias(index, alias(field.name()))
        if field.type() == QMetaType.Type.Double:  # Shown rounded; the stored value is not.
            shown = QgsEditorWidgetSetup("Range", {"Precision": 4, "AllowNull": True})
            layer.setEditorWidgetSetup(index, shown)
    if not layer.isSpatial():
        return
    category = next((name for name in _CATEGORY_FIELDS if name in names), None)
    if kind in _OUTLINED_LAYERS:
        outline = {"style": "no", "outline_style": "dash", "outline_width": "0.5"}
        symbol = QgsFillSymbol.createSimple({**outline, "outline_color": _OUTLINED_LAYERS[kind]})
        layer.setRenderer(QgsSingleSymbolRenderer(symbol))
    elif kind == "plots" and "cover_pct" in names:
        _shade_by_cover(layer)
    elif category:
        values = layer.uniqueValues(names.index(category), _MAX_CATEGORIES)
        categorise(layer, category, sorted((one for one in values if one != NULL), key=str))
    else:
        layer.setRenderer(QgsSingleSymbolRenderer(_symbol(layer, _COLOURS[0])))


def categorise(layer: QgsVectorLayer, field: str, values: Iterable[object]) -> None:
    fixed = {name: colour for colour, names in _MEANINGS.items() for name in names}
    categories = [
        QgsRendererCategory(value, _symbol(layer, fixed.get(str(value), colour)), str(value))
        for value, colour in zip(values, cycle(_COLOURS))
    ]
    # Without it, an object that the user adds later would be invisible.
    categories.append(QgsRendererCategory(None, _symbol(layer, "#9e9e9e"), "other"))
    layer.setRenderer(QgsCategorizedSymbolRenderer(field, categories))


def _symbol(layer: QgsVectorLayer, colour: str) -> QgsSymbol:
    if layer.geometryType() == Qgis.GeometryType.Point:
        return QgsMarkerSymbol.createSimple({"color": colour, "size": "2.2"})
    # Qt draws a hairline nearly four times as fast as any wider line.
    width = "0" if layer.featureCount() > MOST_WITH_WIDE_OUTLINES else "0.35"
    symbol = QgsFillSymbol.createSimple({"outline_color": colour, "outline_width": width})
    tint = QColor(colour)
    tint.setAlpha(45)
    symbol.setColor(tint)
    return symbol


def _shade_by_cover(layer: QgsVectorLayer) -> None:
    # A plot has a row for each class, and only the one for all classes is drawn.
    cover = """if("class" = 'all', "cover_pct", NULL)"""
    highest = layer.aggregate(Qgis.Aggregate.Max, cover)[0] or 0
    step = next((step for step in (0.2, 0.5, 1, 2, 4, 6, 10, 15) if step * 5 >= highest), 20)
    shades = []
    for rank, colour in enumerate(_COVER_COLOURS):
        low, high = rank * step, (rank + 1) * step
        symbol = QgsFillSymbol.createSimple({"color": colour, "outline_color": "#ffffff"})
        symbol.setOpacity(0.55)
        shades.append(QgsRendererRange(low, high, symbol, f"{low:g} to {high:g}% cover"))
    layer.setRenderer(QgsGraduatedSymbolRenderer(cover, shades))
