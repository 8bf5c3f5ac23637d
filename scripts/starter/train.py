"""Train the bundled model, tree-crowns, on the outlines that outline_boxes.py wrote."""

import argparse
from dataclasses import replace
from pathlib import Path

import torch
from plots import as_from_a_drone, generated_plots, outlined_plots
from shrubs import without_unboxed_plants

from tussock.models.card import Card
from tussock.training.cards import sample_tiles
from tussock.training.export import export_model
from tussock.training.fit import Hardware, fit
from tussock.training.networks.base import Network
from tussock.training.networks.sprig import Sprig
from tussock.training.patch import Dataset, Patch
from tussock.training.recipe import Augmentation, Recipe
from tussock.training.torch_backend import TorchBackend

RECIPE = Recipe(
    crop=192,
    batch=8,
    learning_rate=2e-3,
    encoder_rate=0.5,
    weight_decay=0.05,
    average_decay=0.999,
    trains_early_layers=False,
    augmentation=Augmentation(
        scale=(0.6, 1.5),
        aspect=0.15,
        hue=0.04,
        saturation=0.5,
        value=0.35,
        contrast=0.35,
        blur_chance=0.4,
        noise=0.03,
        paste_chance=0.4,
        object_chance=0.6,
    ),
)
CARD = Card(
    name="tree-crowns",
    description=(
        "Finds the crowns of trees and large bushes, from about 1.5 m across. Low shrubs, cushion "
        "plants, mounds and other targets need a model trained on a few labels of your own."
    ),
    network="sprig",
    layout="cores",
    classes=("crown",),
    resolution_m=0.1,
    tile=512,
    overlap=48,
    # Chosen with a shorter run, on 20 training plots that it had not seen.
    threshold=0.3,
    min_score=0.35,
    core_share=0.5,
    min_pixels=24,
    licence="GPL-2.0-or-later",
    credit=(
        "The bundled weights were trained on imagery of the National Ecological Observatory "
        "Network (CC0), with boxes from Weinstein et al. (2021, NeonTreeEvaluation, MIT) and "
        "Roboflow's Tree-Top-View v6 (CC BY 4.0) that were model-labelled into outlines by SAM "
        "2.1, and on generated scenes."
    ),
)


def trained(
    network: Network, patches: list[Patch], recipe: Recipe, epochs: int, checkpoint: Path
) -> Network:
    hardware = Hardware.choose("auto")
    fit(
        network,
        _dataset(patches),
        hardware.suited(recipe),
        checkpoint,
        epochs=epochs,
        hardware=hardware,
    )
    return network


def _dataset(patches: list[Patch]) -> Dataset:
    # No plot is held out: the validation side only feeds the loss curve and the export's check.
    return Dataset(patches, patches[:4], CARD.classes, 0.1, 1, None, {})


def _from_imagenet() -> Sprig:
    torch.manual_seed(0)
    network = Sprig(1)
    network.load_pretrained(None)
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("outlines", type=Path)
    parser.add_argument("work", type=Path, help="for the model and each stage's checkpoint")
    args = parser.parse_args()
    plots, generated = outlined_plots(args.data, args.outlines), generated_plots(70)

    scout = trained(
        _from_imagenet(), plots + generated[:20], RECIPE, 30, args.work / "scout.safetensors"
    )
    backend = TorchBackend(scout, CARD.tile, "cpu")
    plots = [without_unboxed_plants(plot, backend, CARD) for plot in plots]
    network = trained(
        _from_imagenet(), plots + generated[:20], RECIPE, 200, args.work / "airborne.safetensors"
    )

    patches = plots + [as_from_a_drone(plot, seed) for seed, plot in enumerate(plots)] + generated
    gentler = replace(RECIPE, learning_rate=1e-3)
    network = trained(network, patches, gentler, 42, args.work / "drone.safetensors")
    card = CARD.model_copy(
        update={"trained_on": {"plots": len(plots), "generated": len(generated)}}
    )
    tiles = sample_tiles(_dataset(patches), CARD.tile)
    export_model(network, card, args.work / "tree-crowns.onnx", tiles)


if __name__ == "__main__":
    main()
