"""Running a command, and measuring it together with all its descendants."""

import os
import resource
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_SECONDS_PER_SAMPLE = 0.02
# Finding descendants costs far more than reading their memory.
_SAMPLES_PER_SEARCH = 10


class RunError(Exception):
    pass


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    """The highest sampled sum of resident memory."""
    output: str


def log(message: str) -> None:
    print(f"... {message}", file=sys.stderr, flush=True)


def _peak_memory(root: psutil.Process, finished: threading.Event) -> int:
    peak, samples, family = 0, 0, [root]
    while not finished.wait(_SECONDS_PER_SAMPLE):
        with suppress(psutil.NoSuchProcess):
            if samples % _SAMPLES_PER_SEARCH == 0:
                family = [root, *root.children(recursive=True)]
        total, samples = 0, samples + 1
        for member in family:
            with suppress(psutil.NoSuchProcess):
                total += member.memory_info().rss
        peak = max(peak, total)
    return peak


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(command: Sequence[str | Path], variables: Mapping[str, str] | None = None) -> Usage:
    finished, environment = threading.Event(), {**os.environ, **(variables or {})}
    with (
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as errors,
        ThreadPoolExecutor(1) as sampler,
    ):
        cpu_before, start = _cpu_seconds_of_children(), time.perf_counter()
        child = psutil.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, env=environment
        )
        peak = sampler.submit(_peak_memory, child, finished)
        try:
            status = child.wait()
        finally:
            finished.set()
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if status:
            words = shlex.join(map(str, command))
            raise RunError(f"{words} ended with status {status}:\n{errors.read()[-3000:]}")
        return Usage(seconds, _cpu_seconds_of_children() - cpu_before, peak.result(), output.read())
