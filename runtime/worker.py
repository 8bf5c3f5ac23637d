"""Run a job in the worker's Python, and pass on what it reports."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import TussockError
from ..jobs.arguments import to_arguments
from ..jobs.feedback import Feedback, Result
from ..jobs.parameters import OUTPUT_KINDS
from ..jobs.places import draft_prefix
from ..jobs.request import Request
from .child import Child
from .pythons import Runtime

_LAUNCHER = Path(__file__).with_name("launch.py")


def run_in_worker(
    request: Request, runtime: Runtime, feedback: Feedback, proxies: Mapping[str, str]
) -> Result:
    """Raising from `feedback.progress`, which is called ten times a second, cancels the job."""
    command = [runtime.python, "-P", str(_LAUNCHER), "--events", *to_arguments(request)]
    last: dict[str, dict[str, Any]] = {"progress": {"fraction": 0, "stage": "Starting"}}
    child = Child(command, runtime.variables(proxies))
    try:
        with child:
            for line in child.lines(lambda: feedback.progress(**last["progress"])):
                event = _event(line)
                name = event.pop("event")
                last[name] = event
                if name in ("info", "warning"):
                    getattr(feedback, name)(event["message"])
    finally:
        _remove_drafts(request, child.process_id)
    if "result" in last:
        return Result(**last["result"])
    if "error" in last:
        raise TussockError(last["error"]["message"])
    raise TussockError(_explain_death(child.status, child.last_errors))


def _event(line: str) -> dict[str, Any]:
    # A Python's start-up scripts may print before the worker has taken over its output.
    return json.loads(line) if line.startswith('{"event"') else {"event": "info", "message": line}


def _remove_drafts(request: Request, process_id: int) -> None:
    for name, described in request.parameters().items():
        if described.kind in OUTPUT_KINDS and (output := getattr(request, name)):
            for draft in output.parent.glob(draft_prefix(process_id) + "*"):
                shutil.rmtree(draft, ignore_errors=True)


def _explain_death(status: int, errors: str) -> str:
    if "DLL load failed" in errors:
        remedy = "Install Microsoft's current Visual C++ Redistributable, then try again."
    elif "ModuleNotFoundError" in errors or "Unknown option: -P" in errors:
        remedy = "Its Python lacks a package or is older than 3.11. Run 'Set up Tussock'."
    elif status < 0 or "MemoryError" in errors:
        remedy = "It may have run out of memory: close other programs and try again."
    else:
        remedy = "If it happens again, report it with this log and that of 'Check Tussock'."
    details = f"\n\nIts last words:\n{errors}" if errors else ""
    return (
        f"Tussock's worker stopped unexpectedly (status {status}). Earlier results are "
        f"untouched. {remedy}{details}"
    )
