"""Opening and reading raster files, with failures that name the file and the place."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from ...errors import InputError
from ...jobs.imagery import images_in, is_image
from ..imagery import Window
from .handles import Handles

MAX_SIDE = 1_000_000
MAX_PIXELS = 100_000_000_000
MAX_BLOCK_PIXELS = 250_000_000
_CHUNK = 256, 512
_STRIP_CHUNK_PIXELS = 1 << 19
# GDAL's usual TIFF driver returns garbage for many damaged DEFLATE blocks. This one, in GDAL 3.11
# and later, verifies their checksums. It knows no side files, so it serves for pixels only.
_CHECKING_DRIVER = "LIBERTIFF"


def raster_paths(sources: Sequence[str]) -> list[str]:
    """Replace each folder and zip archive by the images in it, and drop repeats."""
    paths: dict[Path, str] = {}
    for source in sources:
        for path in _images_of(source):
            paths.setdefault(Path(path).resolve(), path)
    return list(paths.values())


def _images_of(source: str) -> list[str]:
    path = Path(source)
    if path.is_dir():
        images = [str(image) for image in images_in(path)]
    elif path.suffix.lower() == ".zip" and path.is_file():
        try:
            with zipfile.ZipFile(path) as archive:
                members = sorted(filter(is_image, archive.namelist()))
        except (zipfile.BadZipFile, OSError) as error:
            raise InputError(f"Could not open {source}: {error}. Copy it again.") from error
        images = [f"/vsizip/{{{path}}}/{member}" for member in members]
    else:
        return [source]
    if not images:
        raise InputError(f"{source} holds no TIFF, JPEG, PNG or JPEG 2000 images. Name the raster.")
    return images


def check_size(name: str, shape: tuple[int, int]) -> None:
    if max(shape) > MAX_SIDE or shape[0] * shape[1] > MAX_PIXELS:
        raise InputError(
            f"{name} measures {shape[1]:,} × {shape[0]:,} pixels. The limit is {MAX_SIDE:,} a side "
            f"and {MAX_PIXELS // 10**9} billion in all. Clip it, and run the parts one by one."
        )


@dataclass(frozen=True)
class RasterFile:
    """A raster, and how it is stored."""

    path: str
    handles: Handles
    shape: tuple[int, int]
    chunk: tuple[int, int]
    """A good size to read at once: whole blocks of the file."""
    striped: bool
    sequential: bool
    """Can only be decoded from the top down."""
    lossy: bool
    files: tuple[str, ...]
    """The file with its side files, and the sources of a virtual raster."""
    checked_rows: int
    """The rows above this are read by the driver that checks them."""

    @property
    def name(self) -> str:
        return Path(self.path).name

    def read(self, bands: Sequence[int], window: Window) -> np.ndarray:
        if window.top < self.checked_rows < window.bottom:
            halves = (
                window._replace(bottom=self.checked_rows),
                window._replace(top=self.checked_rows),
            )
            return np.concatenate([self.read(bands, half) for half in halves], axis=1)
        driver = _CHECKING_DRIVER if window.top < self.checked_rows else None
        with self._reading(window, driver) as dataset:
            return dataset.read(list(bands), window=_span(window))

    def read_mask(self, window: Window) -> np.ndarray:
        with self._reading(window) as dataset:
            return dataset.read_masks(1, window=_span(window)) > 0

    @contextmanager
    def _reading(self, window: Window, driver: str | None = None) -> Iterator[DatasetReader]:
        try:
            with self.handles.lend(self.path, driver) as dataset:
                yield dataset
        except RasterioError as error:
            with self.handles.lend(self.path) as dataset:
                x, y = dataset.xy(*np.mean(_span(window), axis=1))
                near = "" if dataset.transform.is_identity else f" (near x {x:.8g}, y {y:.8g})"
            raise InputError(
                f"{self.path} is damaged or cut short: rows {window.top} to {window.bottom - 1}, "
                f"columns {window.left} to {window.right - 1}{near} cannot be read. Copy or export "
                f"the file again. GDAL said: {error.__cause__ or error}"
            ) from error


def _span(window: Window) -> tuple[tuple[int, int], tuple[int, int]]:
    return (window.top, window.bottom), (window.left, window.right)


def open_file(path: str, handles: Handles) -> RasterFile:
    with handles.lend(path) as dataset:
        if not dataset.count:
            raise InputError(
                f"{path} holds several rasters. Give one of: {', '.join(dataset.subdatasets)}"
            )
        shape, files, is_virtual = dataset.shape, tuple(dataset.files), dataset.driver == "VRT"
    check_size(path, shape)
    # What a virtual raster costs to read is decided by the files behind it.
    behind = [name for name in files[1:] if is_virtual and is_image(name)]
    with handles.lend(behind[0] if behind else path) as stored:
        rows, columns = stored.block_shapes[0]
        striped = columns == stored.width > _CHUNK[1] or stored.driver in ("JPEG", "PNG")
        sequential = striped and (stored.driver in ("JPEG", "PNG") or _is_one_strip(stored))
        coding = stored.driver + stored.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "")
    if rows * columns > MAX_BLOCK_PIXELS:
        raise InputError(
            f"{path} is stored in blocks of {columns:,} × {rows:,} pixels, and the limit is "
            f"{MAX_BLOCK_PIXELS // 10**6} million pixels a block. Export it as a tiled GeoTIFF."
        )
    if striped:
        chunk = rows * max(1, _STRIP_CHUNK_PIXELS // (rows * shape[1])), shape[1]
    else:
        chunk = rows * max(1, _CHUNK[0] // rows), columns * max(1, _CHUNK[1] // columns)
    lossy = bool(re.search("JPEG|JP2|WEBP|JXL|GPKG|MBTiles", coding))
    checked = 0 if sequential else _checked_rows(path, handles)
    # A file inside an archive changes only when the archive does.
    files = tuple(
        re.sub(r"^/vsizip/\{?(.*?\.zip)\}?/.*", r"\1", name, flags=re.I) for name in files
    )
    return RasterFile(path, handles, shape, chunk, striped, sequential, lossy, files, checked)


def _checked_rows(path: str, handles: Handles) -> int:
    with handles.lend(path) as dataset:
        layout = dataset.tags(ns="IMAGE_STRUCTURE") | dataset.tags(1, ns="IMAGE_STRUCTURE")
        if dataset.driver != "GTiff" or layout.get("COMPRESSION") != "DEFLATE" or "NBITS" in layout:
            return 0
        (rows, columns), (height, width) = dataset.block_shapes[0], dataset.shape
    try:
        with handles.lend(path, _CHECKING_DRIVER):
            # Some programs pad a short last strip, which that driver would take for damage.
            return height - height % rows if columns == width else height
    except InputError:
        return 0


def _is_one_strip(dataset: DatasetReader) -> bool:
    """GDAL presents a TIFF that is one compressed strip as rows, which have no offsets."""
    if dataset.driver != "GTiff" or dataset.compression is None:
        return False
    return dataset.get_tag_item("BLOCK_OFFSET_0_1", "TIFF", bidx=1) is None
