"""Feedback for a parent process: one JSON object per line on standard output.

Each has an `event` of info, warning or error (with `message`), progress (`fraction`, `stage`) or
result (`summary`, `values`). The job is cancelled when the parent closes standard input or dies.
"""

import _thread
import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any, Self

from ..jobs.feedback import Feedback, Result

_SECONDS_TO_TIDY_UP = 1.0


def _stop_with_parent(lifeline: int) -> None:
    while os.read(lifeline, 1024):
        pass
    # Not SIGINT, which a program started in the background ignores.
    _thread.interrupt_main(signal.SIGTERM)
    time.sleep(_SECONDS_TO_TIDY_UP)
    os._exit(130)


class EventFeedback(Feedback):
    def __enter__(self) -> Self:
        # Libraries print, some from C, so the events get a descriptor of their own.
        self._events = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        self._lock = threading.Lock()
        # On Windows, a pending read of descriptor 0 blocks the loading of libraries.
        lifeline = os.dup(sys.stdin.fileno())
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
        threading.Thread(target=_stop_with_parent, args=[lifeline], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def _send(self, event: str, **details: Any) -> None:
        line = json.dumps({"event": event, **details}) + "\n"
        with self._lock, suppress(BrokenPipeError):
            os.write(self._events, line.encode())

    def info(self, message: str) -> None:
        self._send("info", message=message)

    def warning(self, message: str) -> None:
        self._send("warning", message=message)

    def error(self, message: str) -> None:
        self._send("error", message=message)

    def progress(self, fraction: float, stage: str) -> None:
        self._send("progress", fraction=fraction, stage=stage)

    def result(self, result: Result) -> None:
        self._send("result", summary=result.summary, values=result.values)
