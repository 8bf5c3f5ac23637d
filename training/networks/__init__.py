"""Build a network from its name and ablation switches."""

import importlib
import inspect
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ...errors import InputError
from ...jobs.networks import NETWORKS
from .base import Network

__all__ = ["NETWORKS", "build_network", "checked_switches", "network_class"]


def network_class(name: str) -> type[Network]:
    if name not in NETWORKS:
        raise InputError(f"There is no network '{name}'. Choose one of {', '.join(NETWORKS)}.")
    module, attribute = NETWORKS[name].source.split(":")
    found: type[Network] = getattr(importlib.import_module(f".{module}", __package__), attribute)
    return found


def checked_switches(name: str, switches: Mapping[str, object]) -> dict[str, Any]:
    """Return the switches in their own types. Text such as "off" or "ls" is understood."""
    _, *parameters = inspect.signature(network_class(name), eval_str=True).parameters.values()
    known = {parameter.name: parameter.annotation for parameter in parameters}
    checked = {}
    for switch, value in switches.items():
        if switch not in known:
            offer = f"Its switches are {', '.join(known)}." if known else "It has none."
            raise InputError(f"The network {name} has no switch '{switch}'. {offer}")
        try:
            checked[switch] = TypeAdapter(known[switch]).validate_python(value)
        except ValidationError as error:
            hint = "Give on or off" if known[switch] is bool else error.errors()[0]["msg"]
            raise InputError(
                f"The switch '{switch}' of {name} cannot be {value!r}. {hint}."
            ) from error
    return checked


def build_network(name: str, classes: int, switches: Mapping[str, object] | None = None) -> Network:
    """Return an untrained network. `classes` does not count the background."""
    return network_class(name)(classes, **checked_switches(name, switches or {}))
