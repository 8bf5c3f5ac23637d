"""The Lightning module: one loop for every network, paced by the share of the budget spent."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightning
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from ..errors import ModelError
from .batches import CropStream, widened
from .checkpoint import History, load_checkpoint, save_checkpoint
from .networks.base import Network
from .recipe import Recipe

SECONDS_BETWEEN_CHECKPOINTS = 30.0
_CURVE_POINTS = 10
_WARM_SHARE = 0.05


@dataclass(frozen=True)
class Budget:
    """Training ends when either is spent."""

    seconds: float = math.inf
    crops: float = math.inf

    def share_spent(self, history: History) -> float:
        return min(1, max(history.seconds / self.seconds, history.crops / self.crops))


def rate_factor(recipe: Recipe, progress: float) -> float:
    warm = 0 if recipe.schedule == "cosine" else _WARM_SHARE
    if progress < warm:
        return 0.1 + 0.9 * (progress / warm) ** (1 if recipe.schedule == "linear" else 2)
    rest = (progress - warm) / (1 - warm)
    height = 1 - rest if recipe.schedule == "linear" else (1 + math.cos(math.pi * rest)) / 2
    return recipe.final_rate + (1 - recipe.final_rate) * height


class Learner(lightning.LightningModule):
    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        stream: CropStream,
        held_out: list[list[Tensor]],
        budget: Budget,
        checkpoint: Path,
        report: Callable[[float], None],
        loaders: int,
    ) -> None:
        super().__init__()
        self.network, self.recipe, self.budget = network, recipe, budget
        self._stream, self._held_out, self._loaders = stream, held_out, loaders
        self._checkpoint, self._report = checkpoint, report
        self.history = History()
        self._losses: list[Tensor] = []
        self._average: dict[str, Tensor] = {}
        self._saved_at = 0.0

    def train_dataloader(self) -> DataLoader:
        self._stream.rank = self.global_rank
        self._stream.progress[0] = self.history.progress
        on_gpu = self.device.type == "cuda"
        return DataLoader(self._stream, None, num_workers=self._loaders, pin_memory=on_gpu)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        recipe, encoder = self.recipe, set(self.network.encoder.parameters())
        groups = [
            {
                "params": [
                    tensor
                    for tensor in self.network.parameters()
                    if (tensor in encoder, tensor.ndim > 1) == (in_encoder, decays)
                ],
                "peak": recipe.learning_rate * (recipe.encoder_rate if in_encoder else 1),
                "weight_decay": recipe.weight_decay * decays,
            }
            for in_encoder in (True, False)
            for decays in (True, False)
        ]
        optimiser: torch.optim.Optimizer
        if recipe.optimiser == "sgd":
            optimiser = torch.optim.SGD(groups, recipe.learning_rate, 0.9, nesterov=True)
        else:
            decoupled = recipe.optimiser == "adamw"
            optimiser = torch.optim.Adam(groups, decoupled_weight_decay=decoupled, foreach=True)
        if self._checkpoint.exists():
            self._restore(optimiser)
        return optimiser

    def on_train_start(self) -> None:
        self.network.train()
        self._started = time.monotonic() - self.history.seconds
        self._saved_at = self.history.seconds
        self._state = self.network.state_dict()
        if self.recipe.average_decay and not self._average:
            self._average = {
                name: tensor.clone()
                for name, tensor in self._state.items()
                if tensor.is_floating_point()
            }

    def on_train_batch_start(self, *_: Any) -> None:
        progress = self.history.progress
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = group["peak"] * rate_factor(self.recipe, progress)
        if self.recipe.frozen_share:
            self.network.encoder.requires_grad_(progress >= self.recipe.frozen_share)

    def _loss(self, tensors: list[Tensor]) -> Tensor:
        batch = widened(tensors)
        return self.network.loss(self.network(batch.images), batch, self.recipe)

    def training_step(self, tensors: list[Tensor]) -> Tensor:
        loss = self._loss(tensors)
        self._losses.append(loss.detach())
        self.history.crops += len(tensors[0]) * self.trainer.world_size
        return loss

    def on_train_batch_end(self, *_: Any) -> None:
        history = self.history
        history.steps += 1
        # One clock for all processes, so that they agree on the rate and on the last step.
        history.seconds = self.trainer.strategy.broadcast(time.monotonic() - self._started)
        self._stream.progress[0] = history.progress = self.budget.share_spent(history)
        if self._average and history.steps % self.recipe.accumulate == 0:
            self._update_average()
        if history.progress >= (len(history.curve) + 1) / _CURVE_POINTS:
            self._add_to_curve()
        self.trainer.should_stop = is_done = history.progress >= 1
        if self.trainer.is_global_zero:
            if is_done or history.seconds - self._saved_at > SECONDS_BETWEEN_CHECKPOINTS:
                self._save()
            self._report(history.progress)

    @torch.no_grad()
    def _update_average(self) -> None:
        updates = self.history.steps / self.recipe.accumulate
        # Short runs must not average in their first, untrained steps.
        decay = min(self.recipe.average_decay or 0, updates / (updates + 15))
        current = [self._state[name] for name in self._average]
        torch._foreach_lerp_(list(self._average.values()), current, 1 - decay)

    @torch.no_grad()
    def _add_to_curve(self) -> None:
        training = float(torch.stack(self._losses).float().mean())
        if not math.isfinite(training):
            raise ModelError("Training has diverged. Train again with another seed.")
        self.network.eval()
        with self.trainer.precision_plugin.forward_context():
            losses = [self._loss([t.to(self.device) for t in batch]) for batch in self._held_out]
        self.network.train()
        validation = float(torch.stack(losses).float().mean())
        self.history.curve.append((self.history.seconds, training, validation))
        self._losses = []

    def _save(self) -> None:
        groups = {"network": self._state, "average": self._average}
        if self.history.progress < 1:
            for number, moments in self.trainer.optimizers[0].state_dict()["state"].items():
                groups[str(number)] = moments
        save_checkpoint(self._checkpoint, groups, self.history)
        self._saved_at = self.history.seconds

    def _restore(self, optimiser: torch.optim.Optimizer) -> None:
        groups, self.history = load_checkpoint(self._checkpoint)
        self.network.load_state_dict(groups.pop("network"))
        average = groups.pop("average", {})
        self._average = {name: tensor.to(self.device) for name, tensor in average.items()}
        moments = {int(number): state for number, state in groups.items()}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
