"""Which bands hold red, green, blue and transparency."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags

from ...errors import InputError
from ...jobs.feedback import Feedback
from .files import RasterFile
from .sampling import sample

_COLOURS = "red", "green", "blue"
_INVISIBLE = re.compile("nir|infra|edge|thermal|lwir")


@dataclass(frozen=True)
class Bands:
    colours: tuple[int, ...]
    alpha: int | None
    has_mask: bool
    """There is a mask band, inside the file or beside it."""
    nodata: float | None
    dtype: np.dtype
    palette: np.ndarray | None = None
    """Red, green, blue and alpha by pixel value."""

    @property
    def is_8_bit(self) -> bool:
        return self.dtype == np.uint8 or self.palette is not None


def find_bands(file: RasterFile, chosen: Sequence[int], feedback: Feedback) -> Bands:
    with file.handles.lend(file.path) as dataset:
        flags = dict(enumerate((flag.name for flag in dataset.colorinterp), 1))
        names = dict(enumerate(((name or "").lower() for name in dataset.descriptions), 1))
        masks, nodata, types = set(dataset.mask_flag_enums[0]), dataset.nodatavals, dataset.dtypes
        table = dataset.colormap(1) if dataset.colorinterp[0] is ColorInterp.palette else None
    if len(set(types)) > 1 or "complex" in types[0]:
        raise InputError(
            f"{file.name} holds values of type {', '.join(sorted(set(types)))}. Export its red, "
            "green and blue bands as a GeoTIFF with one type of whole or decimal numbers."
        )
    if max(chosen, default=0) > len(flags):
        raise InputError(
            f"{file.name} has {len(flags)} band(s), so there is no band {max(chosen)}. "
            "Correct --bands."
        )
    dtype = np.dtype(types[0])
    has_mask = MaskFlags.per_dataset in masks and MaskFlags.alpha not in masks
    alpha = _alpha(file, {band: {flags[band], names[band]} for band in flags if band not in chosen})
    if table:
        palette = np.zeros((4, np.iinfo(dtype).max + 1), np.uint8)
        palette[:, list(table)] = np.transpose(list(table.values()))
        return Bands((1,), alpha, has_mask, None, dtype, palette)
    data = [band for band in flags if band != alpha]
    colours = tuple(chosen) or _named(names) or _unnamed(data, flags, names, dtype)
    if colours is None:
        listed = ", ".join(f"{band} {names[band]}" for band in data if names[band])
        example = "1 1 1 to use a grey image" if len(data) < 3 else "3 2 1"
        raise InputError(
            f"{file.name} has {len(data)} band(s) of data{f' ({listed})' if listed else ''}, and "
            "does not reliably say which are red, green and blue. Name them with --bands (in "
            f"QGIS, 'Red, green and blue bands'), for example --bands {example}."
        )
    if len(data) > 3 and not chosen:
        feedback.info(f"{file.name}: taking bands {colours} as red, green and blue (--bands).")
    return Bands(colours, alpha, has_mask, nodata[colours[0] - 1], dtype)


def _alpha(file: RasterFile, labels: dict[int, set[str]]) -> int | None:
    for band, words in labels.items():
        if "alpha" in words:
            return band
    last = max(labels, default=0)
    if last < 4 or labels[last] & set(_COLOURS):
        return None
    # Nothing flags it, but a last band that is all either zero or one other value is a mask.
    values = sample(file, [1, last])[1]
    top = values.max()
    return last if top > 0 and np.mean((values == 0) | (values == top)) > 0.95 else None


def _named(names: dict[int, str]) -> tuple[int, ...] | None:
    """Return the bands whose names are the three colours, as in "Red", "R" or "red (668 nm)"."""
    found = []
    for colour in _COLOURS:
        matches = [
            band
            for band, name in names.items()
            if (name == colour[0] or colour in re.findall("[a-z]+", name))
            and not _INVISIBLE.search(name)
        ]
        # Ten-band cameras have two bands of each colour; the plain name is the usual one.
        found += sorted(matches, key=lambda band: len(names[band]))[:1]
    return tuple(found) if len(set(found)) == 3 else None


def _unnamed(
    data: list[int], flags: dict[int, str], names: dict[int, str], dtype: np.dtype
) -> tuple[int, ...] | None:
    flagged = _named(flags)
    colours = flagged or (tuple(data) if len(data) == 3 else None)
    if colours is None or any(_INVISIBLE.search(names[band]) for band in colours):
        return None
    # Programs flag the first three bands of a multispectral stack as RGB whatever they hold.
    is_stack = len(data) > 4 and dtype != np.uint8
    return None if is_stack and colours == (1, 2, 3) else colours
