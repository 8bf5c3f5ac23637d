"""The requests that install and check the worker's packages."""

from dataclasses import dataclass
from pathlib import Path

from .parameters import Kind, device_parameter, parameter
from .request import Request


@dataclass(frozen=True, kw_only=True)
class Setup(Request):
    """Install the private Python in which QGIS runs Tussock's jobs.

    Needed once. It downloads about 380 MB and takes 1.2 GB in your user folder. It needs no
    administrator rights, follows QGIS's proxy settings and leaves QGIS's own Python as it is.

    Run it again to change your choices. The earlier installation stays in use until the new one
    has passed a test with the bundled model.
    """

    command = "setup"
    title = "Set up Tussock"
    group = "Set up"
    function = "runtime.install:setup"

    training: bool = parameter(
        Kind.FLAG,
        "Also for training and outlining (330 MB more)",
        "Adds PyTorch, which training a model and outlining from clicks need.",
        False,
    )
    cuda: bool = parameter(
        Kind.FLAG,
        "Use an NVIDIA GPU (about 1.5 GB more)",
        "Needs a GeForce 16- or 20-series card or newer, with driver 580 or later. With training, "
        "expect another 2 to 3 GB.",
        False,
    )
    webgpu: bool = parameter(
        Kind.FLAG,
        "Try another maker's GPU (experimental, 15 MB more)",
        "For Apple, AMD and Intel GPUs, through WebGPU. Each model is timed on it once, and it "
        "is used only if it is faster than the CPU.",
        False,
    )
    save_folder: Path | None = parameter(
        Kind.FOLDER,
        "Keep a copy of the downloads in",
        "Fills a folder from which computers of the same kind can be set up without internet.",
        None,
        advanced=True,
    )
    offline_folder: Path | None = parameter(
        Kind.FOLDER,
        "Offline folder",
        "Install from a copy of the downloads, made on another computer with the same choices.",
        None,
        advanced=True,
    )
    python: Path | None = parameter(
        Kind.FILE,
        "Existing Python",
        "Install nothing, and use this Python (3.11 or later), which has Tussock's packages.",
        None,
        advanced=True,
    )


@dataclass(frozen=True, kw_only=True)
class Doctor(Request):
    """Check the installation, and print what a bug report needs.

    Lists versions, devices and models, and sends a small test image through the bundled model.
    Nothing is sent anywhere.
    """

    command = "doctor"
    title = "Check Tussock"
    group = "Set up"
    function = "cli.doctor:doctor"

    training: bool = parameter(
        Kind.FLAG, "Also check training", "Fail unless the packages for training load.", False
    )
    device: str = device_parameter(
        "The device to test. 'auto' says which one jobs would take, and why.", "webgpu"
    )
