"""The request to train a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from .labelled import LabelledRequest
from .networks import NETWORKS
from .parameters import Kind, device_parameter, parameter

DEFAULT_MINUTES = 3


@dataclass(frozen=True, kw_only=True)
class Train(LabelledRequest):
    """Train a model on your own labels.

    Draw every object inside a few small areas; about fifty objects are a good start. A part of
    them is kept aside, to choose the model's thresholds and to tell you how good it is.

    The result is one .onnx file for 'Segment objects', and beside it a folder with learning curves,
    pictures of the validation ground and scores. A run that was stopped goes on when you repeat it.
    """

    command = "train"
    title = "Train a model"
    group = "Train"
    function = "training.train:train"
    extra = "training"
    figures: ClassVar[dict[str, str]] = {"f1": "Object F1 on the validation ground"}

    minutes: float | None = parameter(
        Kind.NUMBER,
        "Training time (minutes)",
        f"How long to train; {DEFAULT_MINUTES} minutes unless epochs or the paper's preset say "
        "otherwise. Reading and scoring add a little.",
        None,
        minimum=0.01,
    )
    network: str = parameter(
        Kind.CHOICE,
        "Network",
        "; ".join(f"{name}: {entry.description}" for name, entry in NETWORKS.items()) + ".",
        "sprig",
        choices=tuple(NETWORKS),
    )
    start_from: str | None = parameter(
        Kind.MODEL,
        "Go on from this model",
        "An earlier Tussock model to improve. Its network is used, whatever is chosen above.",
        None,
    )
    output: Path = parameter(Kind.FILE_OUT, "Model", "The .onnx file to write.", suffix=".onnx")
    epochs: int | None = parameter(
        Kind.INTEGER,
        "Epochs",
        "Stop after seeing the labelled ground this many times.",
        None,
        minimum=1,
        advanced=True,
    )
    preset: str = parameter(
        Kind.CHOICE,
        "Recipe",
        "'default' suits few labels and little time; 'paper' follows the network's publication.",
        "default",
        choices=("default", "paper"),
        advanced=True,
    )
    switches: tuple[str, ...] = parameter(
        Kind.TEXT,
        "Ablation switches",
        "Parts of the network to turn off or change, each as NAME=VALUE, such as cse=off.",
        (),
        many=True,
        advanced=True,
    )
    seeds: tuple[int, ...] = parameter(
        Kind.INTEGER,
        "Seeds",
        "Train once per seed and report the mean and deviation. The first seed's model is kept.",
        (0,),
        many=True,
        minimum=0,
        maximum=2**32 - 1,
        advanced=True,
    )
    device: str = device_parameter(
        "'auto' takes an NVIDIA GPU if torch finds one; 'cuda' fails without one."
    )
    gpus: int = parameter(
        Kind.INTEGER, "Number of GPUs", "How many GPUs to train on.", 1, minimum=1, advanced=True
    )
    weights: Path | None = parameter(
        Kind.FOLDER,
        "Folder with pretrained weights",
        "Read the encoder's ImageNet weights from here instead of downloading them.",
        None,
        advanced=True,
    )

    @property
    def run_folder(self) -> Path:
        return self.output.with_name(f"{self.output.stem}-training")
