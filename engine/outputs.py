"""Results that appear whole or not at all."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from ..errors import OutputError, TussockError
from ..jobs.places import draft_prefix


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_drafts(path.parent)
        # Beside the target, because a rename is atomic only within one file system.
        with tempfile.TemporaryDirectory(
            prefix=draft_prefix(os.getpid()), dir=path.parent
        ) as folder:
            yield Path(folder, "draft" + path.suffix)
    except TussockError:
        raise
    except (OSError, sqlite3.Error) as error:
        raise unwritable(path, error) from error


def _remove_abandoned_drafts(folder: Path) -> None:
    """A killed process cannot tidy up. Drafts of other machines that share the folder stay."""
    for draft in folder.glob(draft_prefix("*") + "*"):
        process_id = draft.name.split("-")[2]
        if process_id.isdigit() and not psutil.pid_exists(int(process_id)):
            shutil.rmtree(draft, ignore_errors=True)


def unwritable(path: Path | str, cause: Exception) -> OutputError:
    return OutputError(
        f"Could not write {path}: {cause}. Check that the disk has room, that you may write "
        "to the folder, and that no other program is editing the file."
    )


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` if the block succeeds."""
    with draft_of(path) as draft:
        yield draft
        os.replace(draft, path)
