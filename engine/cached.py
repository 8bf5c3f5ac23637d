"""Compiled models and timings kept on disk, which take longer than mapping a small raster."""

import hashlib
import json
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import OutputError
from ..jobs.places import data_folder
from .outputs import atomic_file

MOST_KEPT = 12
_MEMBER = "content"


@dataclass(frozen=True)
class CachedFile:
    """A zip file, for its checksum: a damaged model would run, and give wrong results."""

    path: Path

    @classmethod
    def of(cls, description: Any) -> "CachedFile":
        key = hashlib.sha256(json.dumps(description).encode()).hexdigest()
        return cls(data_folder() / "cache" / f"{key[:32]}.zip")

    def read(self) -> bytes | None:
        with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(self.path) as file:
            self.path.touch()
            return file.read(_MEMBER)
        return None

    def write(self, content: bytes) -> None:
        # A folder that cannot be written to costs only the time to work it out again.
        with suppress(OSError, OutputError):
            with atomic_file(self.path) as draft, zipfile.ZipFile(draft, "w") as file:
                file.writestr(_MEMBER, content)
            kept = sorted(self.path.parent.glob("*.zip"), key=lambda path: path.stat().st_mtime)
            for path in kept[:-MOST_KEPT]:
                path.unlink()
