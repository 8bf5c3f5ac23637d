"""Compiled models and timings kept on disk, which take longer than mapping a small raster."""

import hashlib
import json
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import OutputError
from ..jobs.places import data_folder
from .outputs import atomic_file

MOST_KEPT = 12


@dataclass(frozen=True)
class CachedFile:
    """It ends in a checksum: a damaged model would run, and give wrong results."""

    path: Path

    @classmethod
    def of(cls, description: Any) -> "CachedFile":
        key = hashlib.sha256(json.dumps(description).encode()).hexdigest()
        return cls(data_folder() / "cache" / f"{key[:32]}.bin")

    def read(self) -> bytes | None:
        stored = b""
        with suppress(OSError):
            stored = self.path.read_bytes()
            self.path.touch()
        content = stored[:-4]
        return content if content and stored[-4:] == _checksum(content) else None

    def write(self, content: bytes) -> None:
        # A folder that cannot be written to costs only the time to work it out again.
        with suppress(OSError, OutputError):
            with atomic_file(self.path) as draft:
                draft.write_bytes(content + _checksum(content))
            kept = sorted(self.path.parent.glob("*.bin"), key=lambda path: path.stat().st_mtime)
            for path in kept[:-MOST_KEPT]:
                path.unlink()


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
