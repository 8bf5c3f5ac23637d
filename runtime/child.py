"""A child process that can be followed line by line and ended at any moment."""

import os
import queue
import signal
import subprocess  # nosec B404
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO

from ..errors import SetupError

_HEARTBEAT_SECONDS = 0.1
_SECONDS_TO_TIDY_UP = 1.2


class Child:
    """Use it in a `with` block, which does not end before the process has."""

    def __init__(self, command: Sequence[str | os.PathLike], variables: Mapping[str, str]) -> None:
        try:
            # A list of arguments and no shell, so that users' text is never interpreted.
            self._process = subprocess.Popen(  # nosec B603
                command,
                env=variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise SetupError(
                f"Could not start {command[0]}: {error.strerror}. Run 'Set up Tussock' again; if "
                "a security policy blocks the program, ask your administrator to allow its folder."
            ) from error
        self.process_id = self._process.pid
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._errors: deque[str] = deque(maxlen=30)
        self._readers = [
            threading.Thread(target=_drain, args=pipe, daemon=True)
            for pipe in (
                (self._process.stdout, self._lines.put),
                (self._process.stderr, self._errors.append),
            )
        ]
        for reader in self._readers:
            reader.start()

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        if self._process.stdin:
            self._process.stdin.close()  # The worker takes this as the request to stop.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_TIDY_UP)
        self._kill()

    def _kill(self) -> None:
        if sys.platform == "win32":
            self._process.kill()
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process_id, signal.SIGKILL)
        self._process.wait()
        for reader in self._readers:
            reader.join(_SECONDS_TO_TIDY_UP)

    def lines(self, heartbeat: Callable[[], None]) -> Iterator[str]:
        """Yield standard output until the process ends. `heartbeat` may raise, to cancel."""
        while self._process.poll() is None:
            heartbeat()
            try:
                yield self._lines.get(timeout=_HEARTBEAT_SECONDS)
            except queue.Empty:
                continue
        self._kill()  # Its own children would keep the pipes open.
        while not self._lines.empty():
            yield self._lines.get()

    @property
    def status(self) -> int:
        return self._process.returncode

    @property
    def last_errors(self) -> str:
        return "\n".join(self._errors)


def _drain(pipe: IO[str], receive: Callable[[str], None]) -> None:
    with pipe:
        for line in pipe:
            receive(line.rstrip())
