"""One picture saved in each of the ways that users have their mosaics."""

import warnings
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import probe
import pyproj
import rasterio
import rasterio.shutil
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.transform import Affine

from tussock.engine.imagery import Window
from tussock.engine.mosaic import open_mosaics
from tussock.jobs.feedback import Feedback
from tussock.jobs.imagery import ImageryRequest

MARGINS = (37, 150), (300, 21)
"""The pixels of collar above and below, then left and right."""


class Heard(Feedback):
    def __init__(self):
        self.warnings = []

    def warning(self, message):
        self.warnings.append(message)


@contextmanager
def opened(*rasters, feedback=None, value_range=None, north_up=False, **settings):
    request, paths = ImageryRequest(**settings), list(map(str, rasters))
    with open_mosaics(paths, request, feedback or Heard(), value_range, north_up) as mosaics:
        yield mosaics


def whole(imagery, window=None):
    """Return the values and a full mask."""
    values, valid = imagery.read(window or Window(0, 0, *imagery.shape))
    return values, np.ones(values.shape[1:], bool) if valid is None else valid


def read(*rasters, **settings):
    with opened(*rasters, **settings) as (mosaic,):
        return whole(mosaic.imagery)


def ground(shape=(400, 520), seed=0):
    """Return the probe's discs on grainy sand."""
    grain = np.random.default_rng(seed).normal(0, 4, shape)
    return (probe.paint(probe.disc_cover(shape=shape)) + grain).round().astype(np.uint8)


def write(path, values, *, flags=None, names=None, mask=None, tags=None, **options):
    with warnings.catch_warnings(action="ignore"):
        probe.write_raster(path, values, **options)
        if flags or names or tags or mask is not None:
            with rasterio.open(path, "r+") as raster:
                if flags:
                    raster.colorinterp = [ColorInterp[flag] for flag in flags.split()]
                if names:
                    raster.descriptions = names
                if mask is not None:
                    raster.write_mask(mask)
                raster.update_tags(**tags or {})
    return path


@dataclass
class Picture:
    """Each method in `FORMS` saves it, and returns the raster or rasters to open."""

    folder: Path
    rgb: np.ndarray
    transform: Affine = probe.TRANSFORM

    def save(self, values=None, name="mosaic.tif", **options):
        options.setdefault("transform", self.transform)
        return write(self.folder / name, self.rgb if values is None else values, **options)

    def _copy(self, name, driver, source=None, **options):
        rasterio.shutil.copy(source or self.save(), self.folder / name, driver=driver, **options)
        return self.folder / name

    def _framed(self, fill, values=None, alpha=None, **options):
        values = self.rgb if values is None else values
        framed = np.pad(values, ((0, 0), *MARGINS), constant_values=fill)
        if alpha:
            framed = np.concatenate([framed, self._inside[None] * framed.dtype.type(alpha)])
        shift = Affine.translation(-MARGINS[1][0], -MARGINS[0][0])
        return self.save(framed, transform=self.transform @ shift, **options)

    @property
    def _inside(self):
        return np.pad(np.ones(self.rgb.shape[1:], bool), MARGINS)

    def _cut(self, overlap=0, **options):
        """Four files, cut through the probe's second disc."""
        for top, bottom in (0, 128 + overlap), (128, None):
            for left, right in (0, 120 + overlap), (120, None):
                yield self.save(
                    self.rgb[:, top:bottom, left:right],
                    f"part-{top}-{left}.tif",
                    transform=self.transform @ Affine.translation(left, top),
                    **options,
                )

    def tiles(self):
        return self.save(tiled=True, compress="deflate")

    def one_row_strips(self):
        return self.save(blockysize=1, compress="lzw")

    def one_strip(self):
        return self.save(blockysize=self.rgb.shape[1], compress="deflate")

    def uneven_strips(self):
        return self.save(blockysize=7, compress="deflate", endianness="BIG")

    def sparse(self):
        return self._framed(0, tiled=True, compress="deflate", sparse_ok=True)

    def band_by_band(self):
        return self.save(interleave="band", tiled=True, compress="deflate", predictor=2)

    def bigtiff(self):
        return self.save(bigtiff="YES", compress="zstd")

    def cog(self):
        return self._copy("cog.tif", "COG")

    def vrt(self):
        return self._copy("mosaic.vrt", "VRT", self.one_row_strips())

    def jpeg_2000(self):
        return self._copy("mosaic.jp2", "JP2OpenJPEG", quality=100, reversible="YES")

    def geopackage(self):
        return self._copy("mosaic.gpkg", "GPKG", tile_format="PNG")

    def zipped(self):
        with zipfile.ZipFile(self.folder / "survey.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(self.tiles(), "export/mosaic.tif")
            archive.writestr("__MACOSX/export/._mosaic.tif", "not an image")
        return self.folder / "survey.zip"

    def png_with_world_file(self):
        path = self._copy("mosaic.png", "PNG", worldfile="YES", zlevel=1)
        side = f"<PAMDataset><SRS>{probe.UTM}</SRS></PAMDataset>"
        path.with_suffix(".png.aux.xml").write_text(side)
        return path

    def control_points(self):
        corners = [(0, 0), (500, 0), (0, 400), (500, 400)]
        points = [GroundControlPoint(row, x, *self.transform @ (x, row)) for x, row in corners]
        return self.save(transform=None, gcps=points)

    def awkward_name(self):
        return self.save(name="prés salés #2 灌木 (50%)!.tif")

    def alpha(self):
        return self._framed(90, alpha=255, photometric="RGB", flags="red green blue alpha")

    def unflagged_alpha(self):
        return self._framed(90, alpha=255, flags="red green blue undefined")

    def impossible_nodata(self):
        path = self.alpha()
        bands = (f'<PAMRasterBand band="{n}"><NoDataValue>-10000</NoDataValue>' for n in "1234")
        side = "".join(f"{band}</PAMRasterBand>" for band in bands)
        path.with_suffix(".tif.aux.xml").write_text(f"<PAMDataset>{side}</PAMDataset>")
        return path

    def alpha_and_nodata(self):
        return self._framed(90, alpha=255, nodata=0, flags="red green blue alpha")

    def mask_inside(self):
        return self._framed(90, mask=self._inside)

    def mask_beside(self):
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
            return self.mask_inside()

    def black_collar(self):
        return self._framed(0, tiled=True)

    def white_collar(self):
        return self._framed(255)

    def nodata_0(self):
        return self._framed(0, nodata=0)

    def nodata_255(self):
        return self._framed(255, nodata=255)

    def nodata_grey(self):
        return self._framed(7, nodata=7)

    def bits_16(self):
        return self._framed(0, self.rgb * np.uint16(257), alpha=65535)

    def bits_16_shifted(self):
        return self._framed(65535, self.rgb * np.uint16(256))

    def bits_12(self):
        return self._framed(4095, np.rint(self.rgb * (4095 / 255)).astype(np.uint16))

    def bits_12_shifted(self):
        return self.save(self.rgb * np.uint16(16), nbits=12)

    def bits_8_in_16(self):
        return self._framed(-32768, self.rgb.astype(np.int16), nodata=-32768)

    def float_with_nodata(self):
        return self._framed(
            -10000, self.rgb / np.float32(255), nodata=-10000, compress="deflate", predictor=3
        )

    def float_with_nan(self):
        return self._framed(np.nan, self.rgb / 255)

    def bgr(self):
        return self.save(self.rgb[::-1], photometric="MINISBLACK", flags="blue green red")

    def multispectral(self):
        red, green, blue = self.rgb * np.uint16(257)
        stack = np.stack([blue, green, red, blue // 2, red // 2])
        return self.save(stack, names=("Blue", "Green", "Red", "Red edge", "NIR"))

    def rgb_and_infrared(self):
        return self.save(self.rgb[[0, 1, 2, 1]], flags="red green blue undefined")

    def south_up(self):
        flip = Affine(1, 0, 0, 0, -1, self.rgb.shape[1])
        return self.save(self.rgb[:, ::-1], transform=self.transform @ flip)

    def upside_down(self):
        turn = Affine(-1, 0, self.rgb.shape[2], 0, -1, self.rgb.shape[1])
        return self.save(self.rgb[:, ::-1, ::-1], transform=self.transform @ turn, tiled=True)

    def adjacent_files(self):
        return list(self._cut())

    def overlapping_files(self):
        return list(self._cut(overlap=30, tiled=True))

    def folder_of_files(self):
        self.adjacent_files()
        return self.folder

    def jpeg_ycbcr(self):
        return self.save(compress="jpeg", photometric="YCbCr", jpeg_quality=95, tiled=True)

    def jpeg_rgb(self):
        return self.save(compress="jpeg", jpeg_quality=90, tiled=True)

    def plain_jpeg(self):
        return self._copy("mosaic.jpg", "JPEG", quality=95, worldfile="YES")

    def jpeg_black_collar(self):
        return self._framed(0, compress="jpeg", photometric="YCbCr", jpeg_quality=90, tiled=True)

    def jpeg_white_collar(self):
        return self._framed(255, compress="jpeg", photometric="YCbCr", jpeg_quality=90, tiled=True)

    def quarter_turn(self):
        turn = Affine(0, 1, 0, -1, 0, self.rgb.shape[1])
        return self.save(np.rot90(self.rgb, -1, (1, 2)), transform=self.transform @ turn)

    def non_square_pixels(self):
        return self.save(self.rgb.repeat(2, 2), transform=self.transform @ Affine.scale(0.5, 1))

    def three_times_finer(self):
        finer = self.rgb.repeat(3, 1).repeat(3, 2)
        return self.save(finer, transform=self.transform @ Affine.scale(1 / 3), blockysize=1)

    def files_in_two_crs(self):
        """The larger part is in feet."""
        *others, last = self._cut()
        feet = pyproj.CRS("+proj=utm +zone=47 +datum=WGS84 +units=ft")
        with rasterio.open(last, "r+") as raster:
            raster.crs, raster.transform = (
                feet.to_wkt(),
                Affine.scale(1 / 0.3048) @ raster.transform,
            )
        return [*others, last]

    def rasters(self, form):
        saved = getattr(self, form)()
        return [str(path) for path in (saved if isinstance(saved, list) else [saved])]


_ALL = [name for name in vars(Picture) if not name.startswith("_")]
FORMS = _ALL[_ALL.index("tiles") : _ALL.index("rasters")]
EXACT_FORMS = FORMS[: FORMS.index("jpeg_ycbcr")]
"""Those that read back as the very same pixels."""
