"""Parse a command line, run its job and turn the outcome into an exit status."""

import argparse
import gc
import json
import signal
import sys
from collections.abc import Sequence

from .. import __version__
from ..errors import TussockError
from ..jobs import JOBS
from ..jobs.arguments import add_arguments, from_arguments
from .events import EventFeedback
from .terminal import TerminalFeedback


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tussock", description="Turn drone orthomosaics into measured polygons."
    )
    parser.add_argument("--version", action="version", version=f"tussock {__version__}")
    parser.add_argument("--events", action="store_true", help=argparse.SUPPRESS)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, job in JOBS.items():
        command = commands.add_parser(name, help=(job.__doc__ or "").splitlines()[0])
        add_arguments(command, job)
        command.add_argument("--json", action="store_true", help="Print the figures as JSON.")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    feedback = EventFeedback() if arguments.events else TerminalFeedback()
    try:
        with feedback:
            result = from_arguments(JOBS[arguments.command], arguments).run(feedback)
    except TussockError as error:
        feedback.error(str(error))
        return 1
    except KeyboardInterrupt:
        feedback.error("Cancelled.")
        return 130
    if isinstance(feedback, EventFeedback):
        feedback.result(result)
    else:
        sys.stdout.write((json.dumps(result.values) if arguments.json else result.summary) + "\n")
    return 0


def run() -> None:
    """Be the whole process."""
    status = main()
    # Spares the exit a search for cycles among all the libraries' objects.
    gc.freeze()
    sys.exit(status)
