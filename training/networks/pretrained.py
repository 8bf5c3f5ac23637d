"""timm's ImageNet weights for encoders, from a pinned revision or from a folder."""

from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError, safe_open
from torch import nn

from ...errors import ModelError


class Weights(NamedTuple):
    name: str
    revision: str

    @property
    def file_name(self) -> str:
        """What the file is called in a local folder."""
        return f"{self.name}.safetensors"

    @property
    def remedy(self) -> str:
        return (
            f"Save https://huggingface.co/timm/{self.name}/resolve/{self.revision}/"
            f"model.safetensors as {self.file_name} in a folder, and give that folder as the "
            "one with pretrained weights."
        )


MOBILENET_V2 = Weights("mobilenetv2_100.ra_in1k", "5afa12513b048c79b9147a5d210e9bdc50035481")
VGG16 = Weights("vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f")


def weights_file(weights: Weights, folder: Path | None) -> Path:
    """Return the file in `folder`, or else download it once into Hugging Face's cache."""
    if folder is not None:
        return folder / weights.file_name
    from huggingface_hub import hf_hub_download

    try:
        return Path(
            hf_hub_download(f"timm/{weights.name}", "model.safetensors", revision=weights.revision)
        )
    except Exception as error:  # The hub passes on its HTTP client's errors, which have no base.
        raise ModelError(
            f"Could not download the pretrained weights {weights.name}. Connect to the internet "
            f"and try again, or fetch them on another computer. {weights.remedy}"
        ) from error


def load_weights(
    encoder: nn.Module, weights: Weights, folder: Path | None, prefix: str = ""
) -> None:
    """Fill every tensor of `encoder` from the one that timm calls `prefix` plus its name."""
    path = weights_file(weights, folder)
    state = encoder.state_dict()
    try:
        with safe_open(path, "pt") as stored:
            for name, tensor in state.items():
                if tensor.is_floating_point():
                    state[name] = stored.get_tensor(prefix + name)
        encoder.load_state_dict(state)
    except (OSError, SafetensorError, RuntimeError) as error:
        raise ModelError(
            f"{path} is missing, damaged or not the weights of {weights.name}. {weights.remedy}"
        ) from error
