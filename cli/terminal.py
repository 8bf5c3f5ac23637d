"""Feedback for a person at a terminal. Only the result goes to standard output."""

import sys
from contextlib import ExitStack
from typing import Self

from ..jobs.feedback import Feedback


class TerminalFeedback(Feedback):
    def __enter__(self) -> Self:
        self._stack = ExitStack()
        self._bar = None
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True)
            self._bar = self._stack.enter_context(bar)
            self._task = bar.add_task("", total=1, visible=False)
            self._stage = ""
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def info(self, message: str) -> None:
        sys.stderr.write(message + "\n")

    def warning(self, message: str) -> None:
        self.info(f"Warning: {message}")

    def error(self, message: str) -> None:
        self.info(f"Error: {message}")

    def progress(self, fraction: float, stage: str) -> None:
        if self._bar is None:
            return
        if stage != self._stage:
            self._stage = stage
            self._bar.reset(self._task, description=stage, visible=True)
        self._bar.update(self._task, completed=fraction)
