"""Finished blocks kept on disk, so that a long run that was stopped goes on where it was."""

import hashlib
import json
import shutil
import time
import zipfile
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..jobs.places import data_folder
from .blocks import BlockResult
from .imagery import Window
from .outlines import Objects
from .pieces import Pieces
from .threads import Panel, Results, Runner

SECONDS_WORTH_KEEPING = 5.0
_DAYS_KEPT = 14
_OPTIONAL = ("valid", "percent", "doubt")


def unfinished_folder(work: Any) -> Path:
    """Return where the work with this description keeps its state, and clear away old state."""
    key = hashlib.sha256(json.dumps(work, default=str).encode()).hexdigest()
    parent = data_folder() / "unfinished"
    with suppress(OSError):
        for old in parent.iterdir():
            if time.time() - old.stat().st_mtime > _DAYS_KEPT * 86400:
                shutil.rmtree(old)
    return parent / key[:32]


@dataclass(frozen=True)
class Journal:
    folder: Path
    started: float = field(default_factory=time.monotonic)

    @classmethod
    def of(cls, files: tuple[str, ...], settings: Any) -> "Journal | None":
        """Return the journal of this exact work; None if a change in the files would not show."""
        paths = [Path(file).absolute() for file in files]
        if not paths or not all(path.is_file() for path in paths):
            return None
        states = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
        return cls(unfinished_folder([states, settings]))

    def __len__(self) -> int:
        return len(list(self.folder.glob("*.npz")))

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def around(self, runner: Runner) -> Runner:
        def resume(panels: list[Panel]) -> Results:
            kept = {block for panel in panels for block in panel if self._path(block).exists()}
            rest = [[block for block in panel if block not in kept] for panel in panels]
            with closing(runner(rest)) as fresh:
                for block in (block for panel in panels for block in panel):
                    if block not in kept:
                        while (result := next(fresh)) is None:
                            yield None
                        self._keep(result)
                        yield result
                    elif result := self._load(block):
                        yield result
                    else:
                        yield from runner([[block]])

        return resume

    def _path(self, block: Window) -> Path:
        return self.folder / ("_".join(map(str, block)) + ".npz")

    def _keep(self, result: BlockResult) -> None:
        if time.monotonic() - self.started < SECONDS_WORTH_KEEPING:
            return
        arrays: dict[str, Any] = vars(result.objects) | vars(result.pieces)
        arrays |= {
            name: plane for name in _OPTIONAL if (plane := getattr(result, name)) is not None
        }
        save = np.savez_compressed if "valid" in arrays or "percent" in arrays else np.savez
        # A journal that cannot be written costs only the chance to resume.
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            save(self._path(result.block), **arrays)

    def _load(self, block: Window) -> BlockResult | None:
        """A file that was cut short fails its checksum, and its block is done again."""
        try:
            with np.load(self._path(block), allow_pickle=False) as stored:
                objects = Objects(*(stored[name] for name in Objects.__dataclass_fields__))
                pieces = Pieces(*(stored[name] for name in Pieces.__dataclass_fields__))
                valid, percent, doubt = (stored.get(name) for name in _OPTIONAL)
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
            return None
        return BlockResult(block, objects, pieces, valid, percent, doubt)
