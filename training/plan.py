"""What a request to train asks for: network, recipe, budget and starting weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..errors import InputError
from ..jobs.train import DEFAULT_MINUTES, Train
from ..models.card import Card
from ..models.load import find_model
from .export import load_network
from .fit import Hardware
from .networks import build_network, checked_switches, network_class
from .networks.base import Network
from .recipe import Recipe


@dataclass(frozen=True)
class Plan:
    name: str
    switches: dict[str, Any]
    recipe: Recipe
    minutes: float | None
    epochs: int | None
    weights: Path | None
    source: tuple[Network, Card] | None
    """The model whose weights training starts from."""
    earlier: Card | None
    """Its card, if it is the user's own earlier work, whose split and scale must hold."""

    @classmethod
    def of(cls, request: Train, hardware: Hardware) -> "Plan":
        if len(request.bands) not in (0, 3):
            raise InputError("The networks take three bands. List three band numbers.")
        source = load_network(find_model(request.start_from)) if request.start_from else None
        name = source[1].network if source else request.network
        kind, switches = network_class(name), checked_switches(name, _pairs(request.switches))
        if source and switches and switches != source[1].switches:
            raise InputError("An earlier model keeps its switches. Leave out one or the other.")
        if request.preset not in kind.recipes:
            raise InputError(f"{name} has no published recipe. Use the preset 'default'.")
        recipe, earlier = kind.recipes[request.preset], source and source[1]
        if request.preset == "default":
            recipe = hardware.suited(recipe)
        if source is None and kind.starter and request.weights is None:
            source = load_network(find_model(kind.starter))
        epochs = request.epochs or (None if request.minutes else recipe.epochs)
        minutes = request.minutes or (None if epochs else DEFAULT_MINUTES)
        switches = source[1].switches if source else switches
        return cls(name, switches, recipe, minutes, epochs, request.weights, source, earlier)

    def network(self, classes: tuple[str, ...], seed: int) -> Network:
        torch.manual_seed(seed)
        network = build_network(self.name, len(classes), self.switches)
        if self.source is not None:
            own = network.state_dict()
            # With another number of classes, only the last layers differ, and they start afresh.
            fitting = {
                name: tensor
                for name, tensor in self.source[0].state_dict().items()
                if name in own and own[name].shape == tensor.shape
            }
            network.load_state_dict(own | fitting)
        elif self.recipe.pretrained:
            network.load_pretrained(self.weights)
        return network


def _pairs(switches: tuple[str, ...]) -> dict[str, str]:
    if malformed := [text for text in switches if "=" not in text]:
        raise InputError(f"Write a switch as NAME=VALUE, such as cse=off, not '{malformed[0]}'.")
    return {
        name.strip(): value.strip() for name, value in (text.split("=", 1) for text in switches)
    }
