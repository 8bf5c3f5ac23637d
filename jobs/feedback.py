"""How a running job talks to whoever started it."""

import logging
from dataclasses import dataclass, field
from typing import Any

_logger = logging.getLogger("tussock")


class Feedback:
    """Receives a job's messages. This base sends them to the `tussock` logger.

    Raising from `progress` cancels the job and leaves earlier outputs untouched.
    """

    def info(self, message: str) -> None:
        _logger.info(message)

    def warning(self, message: str) -> None:
        _logger.warning(message)

    def progress(self, fraction: float, stage: str) -> None:
        """Report how far the named stage has come, from 0 to 1."""


@dataclass(frozen=True)
class Result:
    """What a finished job hands back, besides its files."""

    summary: str
    """A few plain sentences for the user."""
    values: dict[str, Any] = field(default_factory=dict)
    """Figures for programs; JSON types only."""


class Silence(Feedback):
    """For files that are opened again, whose messages were given the first time."""

    def info(self, message: str) -> None:
        pass

    warning = info
