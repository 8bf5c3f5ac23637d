"""A run's state on disk, as plain tensors, so that training goes on after a kill."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from ..engine.outputs import atomic_file

_VERSION = "1"


@dataclass
class History:
    steps: int = 0
    crops: int = 0
    seconds: float = 0
    progress: float = 0
    curve: list[tuple[float, float, float]] = field(default_factory=list)
    """Seconds, training loss and validation loss."""


Groups = dict[str, dict[str, Tensor]]


def save_checkpoint(path: Path, groups: Groups, history: History) -> None:
    tensors = {
        f"{group}/{name}": tensor.detach().cpu().contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    metadata = {"version": _VERSION, "history": json.dumps(asdict(history))}
    with atomic_file(path) as draft:
        draft.write_bytes(safetensors.torch.save(tensors, metadata))


def load_checkpoint(path: Path) -> tuple[Groups, History]:
    groups: Groups = {}
    with safetensors.safe_open(path, "pt") as stored:
        for key in stored.keys():  # noqa: SIM118 - it is no dictionary
            group, name = key.split("/", 1)
            groups.setdefault(group, {})[name] = stored.get_tensor(key).clone()
        return groups, History(**json.loads(stored.metadata()["history"]))
