"""One file's pixels as 8-bit colour, with all that the file and the user declare to be empty."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...errors import InputError
from ..imagery import Pixels, Window
from .bands import Bands
from .files import RasterFile
from .levels import Range, is_end_of_scale, to_8_bit
from .sampling import sample

# No picture is this far below zero: it is a filler such as -9999, declared or not.
_FILLER = -999


def nodata_ranges(texts: Sequence[str]) -> tuple[Range, ...]:
    """Parse the user's no-data values, each a number or LOW:HIGH with either end optional."""
    ranges = []
    for text in texts:
        low, colon, high = text.partition(":")
        try:
            ranges.append((float(low or "-inf"), float((high or "inf") if colon else low)))
        except ValueError as error:
            raise InputError(f"--nodata takes a number or LOW:HIGH, not {text!r}.") from error
    return tuple(ranges)


@dataclass(frozen=True)
class FileImagery:
    file: RasterFile
    bands: Bands
    nodata: tuple[Range, ...]
    """A pixel is empty if all its colours lie in one of these."""
    value_range: Range | None = None
    declared_blank: int | None = None
    """0 or 255, if the file's no-data value is black or white."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.file.shape

    @property
    def band_count(self) -> int:
        return len(self.bands.colours) if self.bands.palette is None else 3

    def valid_sample(self) -> np.ndarray:
        """Return colours × pixels from all over the file, as stored."""
        pixels = sample(self.file, self._indexes)
        declared = () if self.bands.nodata is None else ((self.bands.nodata, self.bands.nodata),)
        tests = self._tests(pixels, self.nodata + declared)
        colours = pixels[: len(self.bands.colours)]
        return colours[:, np.logical_and.reduce(tests)] if tests else colours

    def scaled(self, value_range: Range | None) -> "FileImagery":
        """Settle the range, and with it what the file's no-data value means."""
        value_range = None if self.bands.is_8_bit else value_range
        settled, declared = replace(self, value_range=value_range), self.bands.nodata
        if declared is None or math.isnan(declared):
            return settled
        if is_end_of_scale(declared, value_range or (0, 255)):
            # Shadows and glare have this value too, so the search for a collar decides.
            return replace(settled, declared_blank=255 if declared else 0)
        if self.bands.is_8_bit and not 0 <= declared <= 255:
            return settled
        return replace(settled, nodata=(*self.nodata, (declared, declared)))

    def read(self, window: Window) -> Pixels:
        stored = self.file.read(self._indexes, window)
        masks = [self.file.read_mask(window)] if self.bands.has_mask else []
        masks += self._tests(stored, self.nodata)
        values = stored[: len(self.bands.colours)]
        if self.bands.palette is not None:
            painted = self.bands.palette[:, values[0]]
            values = painted[:3]
            masks.append(painted[3] > 0)
        elif self.value_range:
            values = to_8_bit(values, self.value_range)
        masks = [mask for mask in masks if not mask.all()]
        # A view would keep the alpha band alive in the cache.
        values = values if values.base is None or self.value_range else values.copy()
        return Pixels(values, np.logical_and.reduce(masks) if masks else None)

    @property
    def _indexes(self) -> list[int]:
        return [*self.bands.colours, *([self.bands.alpha] if self.bands.alpha else [])]

    def _tests(self, stored: np.ndarray, nodata: Sequence[Range]) -> list[np.ndarray]:
        """Return masks that are all true where a pixel is valid."""
        colours = stored[: len(self.bands.colours)]
        with np.errstate(over="ignore"):
            tests = [~((colours >= low) & (colours <= high)).all(axis=0) for low, high in nodata]
        if self.bands.alpha:
            tests.append(stored[-1] > 0)
        if stored.dtype.kind != "u":
            tests.append(((colours > _FILLER) & (colours < np.inf)).all(axis=0))
        return tests
