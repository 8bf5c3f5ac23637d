"""The setup job: build a runtime beside the one in use, prove it, and only then switch over."""

import shutil
import sysconfig
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..errors import InputError, SetupError, TussockError
from ..jobs.feedback import Feedback, Result
from ..jobs.installation import Doctor, Setup
from ..jobs.places import data_folder
from .build import Builder
from .pins import runtime_pins
from .pythons import Runtime
from .worker import run_in_worker

_COMPLETE = "complete.txt"


def setup(request: Setup, feedback: Feedback, proxies: Mapping[str, str] | None = None) -> Result:
    if sum(map(bool, (request.python, request.offline_folder, request.save_folder))) > 1:
        raise InputError("Give only one of an existing Python, an offline folder and a copy.")
    try:
        if request.python:
            runtime = Runtime(str(request.python.absolute()), "chosen in 'Set up Tussock'")
            _prove_and_switch(runtime, request, feedback, proxies or {})
        else:
            runtime = _install(request, feedback, proxies or {})
    except TussockError:
        raise
    except OSError as error:
        raise SetupError(
            f"Could not write to {error.filename}: {error.strerror}. Make room there, or set "
            "TUSSOCK_HOME to a folder that you may write to."
        ) from error
    can = "segment, analyse, outline and train" if request.training else "segment and analyse"
    return Result(
        f"Tussock is ready to {can}: a test image went through the bundled model.",
        {"python": runtime.python},
    )


def _install(request: Setup, feedback: Feedback, proxies: Mapping[str, str]) -> Runtime:
    if request.cuda and not shutil.which("nvidia-smi"):
        raise SetupError(
            "No NVIDIA driver was found on this computer. Install the driver (580 or later), "
            "or set up without the GPU option."
        )
    pins = runtime_pins(request.training, request.cuda, request.webgpu)
    archives = _archives(request, pins.digest)
    runtimes, cache = data_folder() / "runtimes", data_folder() / "downloads"
    runtimes.mkdir(parents=True, exist_ok=True)
    # Environments hold their own path and cannot be moved, so each gets a new, short name.
    prefix = Path(tempfile.mkdtemp(prefix="", dir=runtimes))
    try:
        builder = Builder(cache, feedback, proxies, archives, bool(request.offline_folder))
        python = builder.build(prefix, pins)
        if request.save_folder and archives:
            (archives / _COMPLETE).write_text("Give the folder above this one as offline folder.\n")
        runtime = Runtime(
            str(python),
            "installed by 'Set up Tussock'",
            pins.digest,
            request.training,
            request.cuda,
            request.webgpu,
        )
        _prove_and_switch(runtime, request, feedback, proxies)
    except BaseException:
        shutil.rmtree(prefix, ignore_errors=True)
        raise
    for spent in {cache, *runtimes.iterdir()} - {prefix}:
        shutil.rmtree(spent, ignore_errors=True)
    return runtime


def _archives(request: Setup, digest: str) -> Path | None:
    folder = request.offline_folder or request.save_folder
    if folder is None:
        return None
    choices = ["cuda" if request.cuda else "cpu", *(["training"] if request.training else [])]
    archives = folder.absolute() / "-".join([sysconfig.get_platform(), *choices, digest])
    if request.save_folder:
        # Two versions of one package would both be installed.
        shutil.rmtree(archives, ignore_errors=True)
        archives.mkdir(parents=True)
    elif not (archives / _COMPLETE).is_file():
        held = ", ".join(one.parent.name for one in folder.glob(f"*/{_COMPLETE}")) or "nothing"
        raise SetupError(
            f"The offline folder holds {held}, but {archives.name} is needed. Fill it on a "
            "connected computer with the same system, Tussock version and choices."
        )
    return archives


def _prove_and_switch(
    runtime: Runtime, request: Setup, feedback: Feedback, proxies: Mapping[str, str]
) -> None:
    feedback.info("Testing the runtime.")
    check = Doctor(training=request.training, device="cuda" if request.cuda else "cpu")
    feedback.info(run_in_worker(check, runtime, feedback, proxies).summary)
    runtime.remember()
