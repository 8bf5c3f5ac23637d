"""Fitting a network to patches, on a CPU or on one or several GPUs."""

import logging
import multiprocessing
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import lightning
import numpy as np
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy

from ..engine.backend import usable_cores
from ..errors import DeviceError
from .batches import PLAIN, CropStream, stacked
from .checkpoint import History, load_checkpoint
from .crops import Cropper
from .learner import Budget, Learner
from .networks.base import Network
from .patch import Dataset
from .recipe import Recipe

_HELD_OUT_BATCHES = 3


@dataclass(frozen=True)
class Hardware:
    device: str = "cpu"
    processes: int = 1
    loaders: int = 0
    """Processes that prepare crops, per training process."""

    @classmethod
    def choose(cls, wanted: str, gpus: int = 1) -> "Hardware":
        present = 0 if wanted == "cpu" else torch.cuda.device_count()
        if present < gpus and (wanted == "cuda" or gpus > 1):
            raise DeviceError(
                f"Training was asked to use {gpus} NVIDIA GPU(s), but torch finds {present}. Set "
                "the device to auto or cpu with one GPU, or install a torch that has CUDA."
            )
        if not present:
            return cls()
        return cls("cuda", gpus, min(8, max(1, usable_cores() // gpus - 1)))

    def suited(self, recipe: Recipe) -> Recipe:
        """A GPU takes a larger batch, and all layers, in the same time."""
        if self.device == "cpu":
            return recipe
        return replace(recipe, batch=4 * recipe.batch, trains_early_layers=True)

    @property
    def name(self) -> str:
        if self.device == "cpu":
            return f"CPU, {torch.get_num_threads()} threads"
        return f"{self.processes} × {torch.cuda.get_device_name()}"

    @property
    def mixed_precision(self) -> str:
        """Without the processor's own support, 16 bits are slower than 32."""
        if self.device == "cuda":
            return "bf16-mixed" if torch.cuda.is_bf16_supported(False) else "16-mixed"
        return "bf16-mixed" if torch.cpu._is_avx512_bf16_supported() else "32-true"


def fit(
    network: Network,
    dataset: Dataset,
    recipe: Recipe,
    checkpoint: Path,
    *,
    minutes: float | None = None,
    epochs: float | None = None,
    seed: int = 0,
    hardware: Hardware = Hardware(),
    progress: Callable[[float], None] = lambda _: None,
) -> History:
    """Train `network` in place, going on from `checkpoint` if that exists."""
    if not checkpoint.exists() or load_checkpoint(checkpoint)[1].progress < 1:
        cropper = Cropper(dataset.training, recipe.crop)
        budget = Budget(60 * (minutes or np.inf), cropper.crops_per_epoch * (epochs or np.inf))
        held_out, rng = Cropper(dataset.validation, recipe.crop), np.random.default_rng(0)
        batches = [
            stacked([held_out.draw(PLAIN, rng) for _ in range(recipe.batch)])
            for _ in range(_HELD_OUT_BATCHES)
        ]
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        for layer in network.early_layers():
            layer.requires_grad_(recipe.trains_early_layers)
        stream = CropStream(cropper, recipe, seed)
        with _reporter(progress, hardware) as report, warnings.catch_warnings(action="ignore"):
            _trainer(recipe, hardware, checkpoint.parent).fit(
                Learner(
                    network, recipe, stream, batches, budget, checkpoint, report, hardware.loaders
                )
            )
    groups, history = load_checkpoint(checkpoint)
    network.cpu().load_state_dict(groups["network"] | groups.get("average", {}))
    network.eval().requires_grad_(True)
    return history


def _trainer(recipe: Recipe, hardware: Hardware, folder: Path) -> lightning.Trainer:
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    torch.backends.cudnn.benchmark = True
    several = DDPStrategy(start_method="spawn", find_unused_parameters=True)
    return lightning.Trainer(
        accelerator=hardware.device,
        devices=hardware.processes,
        strategy=several if hardware.processes > 1 else "auto",
        # Named, or Lightning would look for a SLURM or MPI job to join.
        plugins=[LightningEnvironment()],
        precision=hardware.mixed_precision if recipe.mixed_precision else "32-true",  # type: ignore[arg-type]
        accumulate_grad_batches=recipe.accumulate,
        gradient_clip_val=recipe.clip_norm,
        max_epochs=1,
        default_root_dir=folder,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


@contextmanager
def _reporter(
    progress: Callable[[float], None], hardware: Hardware
) -> Iterator[Callable[[float], None]]:
    """Carry progress back from the training processes, when there are several."""
    if hardware.processes == 1:
        yield progress
        return
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def relay() -> None:
        with suppress(EOFError):
            while True:
                progress(receiver.recv())

    threading.Thread(target=relay, daemon=True).start()
    # If this process is killed, the next report fails, and that ends the others.
    with sender:
        yield sender.send
