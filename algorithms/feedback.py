"""A job's messages, progress and cancelling, in Processing's terms."""

import html
import re
import time
from collections.abc import Callable

from qgis.core import QgsApplication, QgsProcessingFeedback
from qgis.PyQt.QtCore import QCoreApplication, QEventLoop, QThread

from ..errors import TussockError
from ..jobs.feedback import Feedback

_FIRST_ESTIMATE_SECONDS = 3
# Each estimate is also a line of the log, so they come seldom.
_ESTIMATES_PER_STAGE = 10


def time_left(seconds: float) -> str:
    if seconds < 55:
        return f"about {max(5, 5 * round(seconds / 5))} s left"
    if seconds < 5400:
        return f"about {round(seconds / 60)} min left"
    return f"about {seconds / 3600:.1f} h left"


class ProcessingFeedback(Feedback):
    def __init__(self, feedback: QgsProcessingFeedback, reword: Callable[[str], str] = str) -> None:
        self._feedback, self._reword = feedback, reword
        self._stage = ""

    def info(self, message: str) -> None:
        self._feedback.pushInfo(self._reword(message))

    def warning(self, message: str) -> None:
        self._feedback.pushWarning(self._reword(message))

    def show_tables(self, summary: str) -> None:
        """The dialog lists the summary among the results, but there its columns do not line up."""
        if QgsApplication.platform() == "desktop" and re.search(r"\S  +\S", summary):
            self._feedback.pushFormattedMessage(f"<pre>{html.escape(summary)}</pre>", summary)

    def check_cancelled(self) -> None:
        if QThread.currentThread() is QCoreApplication.instance().thread():
            # qgis_process and the Python console run algorithms here, and hear Ctrl-C only so.
            QCoreApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
        if self._feedback.isCanceled():
            raise TussockError("Cancelled. Nothing was changed.")

    def progress(self, fraction: float, stage: str) -> None:
        self.check_cancelled()
        now = time.monotonic()
        self._feedback.setProgress(100 * fraction)
        if stage != self._stage:
            self._stage, self._began, self._fraction_at_start = stage, now, fraction
            self._next_estimate = now + _FIRST_ESTIMATE_SECONDS
            self._feedback.setProgressText(stage)
        elif now >= self._next_estimate and self._fraction_at_start < fraction < 1:
            whole = (now - self._began) / (fraction - self._fraction_at_start)
            self._feedback.setProgressText(f"{stage}: {time_left(whole * (1 - fraction))}")
            self._next_estimate = now + min(max(whole / _ESTIMATES_PER_STAGE, 5), 60)
