"""Open GDAL datasets, shared between threads."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import rasterio
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from ...errors import InputError

_IDLE_HANDLES = 64
# Some encoders pad a sound picture with a few bytes.
_JPEG_DAMAGE = re.compile(r"(Corrupt JPEG data(?!: \d extraneous)|Premature end of JPEG).*")
_GDAL_LOGGERS = logging.getLogger("rasterio._env"), logging.getLogger("rasterio._err")


def _open(path: str, driver: str | None) -> DatasetReader:
    try:
        return rasterio.open(path, driver=driver)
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
        self._idle: list[tuple[tuple[str, str | None], DatasetReader]] = []
        self._lock = threading.Lock()
        self._damage: dict[int, str] = {}
        for logger in _GDAL_LOGGERS:
            logger.addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        found = _JPEG_DAMAGE.search(record.getMessage())
        if found:
            self._damage[threading.get_ident()] = found[0]
        return True

    @contextmanager
    def lend(self, path: str, driver: str | None = None) -> Iterator[DatasetReader]:
        with self._lock:
            idle = [index for index, (key, _) in enumerate(self._idle) if key == (path, driver)]
            dataset = self._idle.pop(idle[-1])[1] if idle else None
        dataset = _open(path, driver) if dataset is None else dataset
        self._damage.pop(threading.get_ident(), None)
        try:
            yield dataset
            if damage := self._damage.pop(threading.get_ident(), None):
                raise RasterioError(damage)
        finally:
            with self._lock:
                self._idle.append(((path, driver), dataset))
                if len(self._idle) > _IDLE_HANDLES:
                    self._idle.pop(0)[1].close()

    def close(self) -> None:
        for logger in _GDAL_LOGGERS:
            logger.removeFilter(self)
        with self._lock:
            while self._idle:
                self._idle.pop()[1].close()
