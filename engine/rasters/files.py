"""Opening and reading raster files, with failures that name the file and the place."""

import logging
import re
import threading
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import rasterio
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from ...errors import InputError
from ...jobs.imagery import images_in, is_image
from ..imagery import Window

MAX_SIDE = 1_000_000
MAX_PIXELS = 100_000_000_000
MAX_BLOCK_PIXELS = 250_000_000
_IDLE_HANDLES = 64
_CHUNK = 256, 512
_STRIP_CHUNK_PIXELS = 1 << 19
_GDAL_LOGGERS = logging.getLogger("rasterio._env"), logging.getLogger("rasterio._err")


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


def _open(path: str) -> DatasetReader:
    try:
        return rasterio.open(path)
    except RasterioError as error:
        if "No such file" in str(error):
            raise InputError(f"{path} does not exist. Check the name and the folder.") from error
        raise InputError(
            f"Could not open {path} as a raster: {error} If the file is damaged, copy or export it "
            "again. If QGIS shows it, as with ECW or MrSID, run Tussock on the layer in QGIS."
        ) from error


class Handles(logging.Filter):
    """Lends each thread a dataset of its own, and keeps only a few open.

    It also listens to GDAL, which merely warns of a damaged JPEG block and makes up its pixels.
    """

    def __init__(self) -> None:
        super().__init__()
        self._idle: list[tuple[str, DatasetReader]] = []
        self._lock = threading.Lock()
        self._damage: dict[int, str] = {}
        for logger in _GDAL_LOGGERS:
            logger.addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        found = re.search("(Corrupt JPEG data|Premature end of JPEG).*", record.getMessage())
        if found:
            self._damage[threading.get_ident()] = found[0]
        return True

    @contextmanager
    def lend(self, path: str) -> Iterator[DatasetReader]:
        with self._lock:
            idle = [index for index, (name, _) in enumerate(self._idle) if name == path]
            dataset = self._idle.pop(idle[-1])[1] if idle else None
        dataset = _open(path) if dataset is None else dataset
        self._damage.pop(threading.get_ident(), None)
        try:
            yield dataset
            if damage := self._damage.pop(threading.get_ident(), None):
                raise RasterioError(damage)
        finally:
            with self._lock:
                self._idle.append((path, dataset))
                if len(self._idle) > _IDLE_HANDLES:
                    self._idle.pop(0)[1].close()

    def close(self) -> None:
        for logger in _GDAL_LOGGERS:
            logger.removeFilter(self)
        with self._lock:
            while self._idle:
                self._idle.pop()[1].close()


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

    @property
    def name(self) -> str:
        return Path(self.path).name

    @contextmanager
    def reading(self, window: Window) -> Iterator[DatasetReader]:
        """Lend the dataset in order to read this window."""
        try:
            with self.handles.lend(self.path) as dataset:
                yield dataset
        except RasterioError as error:
            x, y = dataset.xy((window.top + window.bottom) // 2, (window.left + window.right) // 2)
            near = "" if dataset.transform.is_identity else f" (near x {x:.8g}, y {y:.8g})"
            raise InputError(
                f"{self.path} is damaged or cut short: rows {window.top} to {window.bottom - 1}, "
                f"columns {window.left} to {window.right - 1}{near} cannot be read. Copy or export "
                f"the file again. GDAL said: {error.__cause__ or error}"
            ) from error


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
    return RasterFile(path, handles, shape, chunk, striped, sequential, lossy, files)


def _is_one_strip(dataset: DatasetReader) -> bool:
    """GDAL presents a TIFF that is one compressed strip as rows, which have no offsets."""
    if dataset.driver != "GTiff" or dataset.compression is None:
        return False
    return dataset.get_tag_item("BLOCK_OFFSET_0_1", "TIFF", bidx=1) is None
