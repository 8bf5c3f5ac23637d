"""Train networks and score them through the engine, on ground that training never saw.

Thresholds are chosen on a part of the training data, so the scored ground serves for nothing else.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import shapely

import tussock
from tussock.engine.devices import open_device
from tussock.engine.imagery import Window
from tussock.engine.resampling import resampled
from tussock.engine.threads import default_workers
from tussock.jobs.feedback import Feedback
from tussock.jobs.labelled import LabelledRequest
from tussock.jobs.networks import NETWORKS
from tussock.models.load import load_model
from tussock.training.dataset import load_dataset
from tussock.training.patch import Patch
from tussock.training.scenes import PRACTICE_PIXEL_M, draw_scene, write_practice_scene
from tussock.training.scoring import evaluate

# Judged from the spacing of the rows; it only lets other programs run these models.
BROCCOLI_PIXEL_M = 0.0025
HEADER = (
    "| Network | Parameters | GFLOPs per Mpx | Training | Hardware | IoU | Object F1 (95%) "
    "| mAP50 | mAP50-95 | Count error |\n" + "|---" * 10 + "|"
)
Trial = tuple[dict[str, Any], Callable[[float], list[Patch]]]
"""The options of `train`, and a function that gives the patches to score at a resolution."""


def broccoli(data: Path, chosen: list[str] | None) -> Trial:
    training, scored = (
        [data / "images" / name for name in (data / f"{split}.txt").read_text().split()]
        for split in ("train", "val")
    )
    shared = {"labels": data / "annotations_coco.json", "gsd": BROCCOLI_PIXEL_M}

    def patches(resolution: float) -> list[Patch]:
        request = LabelledRequest(
            images=training[:1], validation_images=scored, resolution=resolution, **shared
        )
        return load_dataset(request, Feedback(), 0).validation

    return shared | {"images": [t for t in training if not chosen or t.stem in chosen]}, patches


def generated(folder: Path) -> Trial:
    raster = write_practice_scene(folder, seed=1, side=2400)

    def patches(resolution: float) -> list[Patch]:
        scene = draw_scene(2400, seed=2)
        imagery = resampled(scene.imagery, *[resolution / PRACTICE_PIXEL_M] * 2)
        height, width = imagery.shape
        outlines = shapely.transform(scene.outlines, lambda points: points * width / 2400)
        image, valid = (
            imagery.read(Window(0, 0, height, width)).values,
            scene.valid[:height, :width],
        )
        return [replace(scene, image=image, valid=valid, labelled=valid, outlines=outlines)]

    labels = f"{folder / 'truth.gpkg'}|layername=plants"
    return {"images": raster, "labels": labels, "areas": "all"}, patches


def row(path: Path, patches: Callable[[float], list[Patch]], device: str) -> str:
    model = load_model(str(path))
    backend, used = open_device(model, device, False, default_workers())
    scores = evaluate(model.card, patches(model.card.resolution_m), backend)[0]
    record, (low, high) = model.card.trained_on, scores["f1_interval"]
    cells = [
        f"`{model.card.network}`",
        f"{record['parameters']:,}",
        f"{record['gflops_per_mpx']:.0f}",
        f"{record['seconds'] / 60:.0f} min, {record['steps']:,} steps",
        f"{record['hardware']}; run in {used.precision}",
        f"{scores['iou']:.3f}",
        f"{scores['f1']:.3f} ({low:.2f} to {high:.2f})",
        f"{scores['map50']:.3f}",
        f"{scores['map50_95']:.3f}",
        f"{scores['predicted'] / scores['objects'] - 1:+.1%} of {scores['objects']}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="models that are here already are only scored")
    parser.add_argument(
        "--broccoli",
        type=Path,
        help="a folder with annotations_coco.json, images/, train.txt and val.txt; without it, "
        "generated scenes with two species are used",
    )
    parser.add_argument("--tiles", nargs="+", help="train on only these tiles of train.txt")
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    options, patches = (
        broccoli(args.broccoli, args.tiles) if args.broccoli else generated(args.models)
    )
    print(HEADER)
    for name in args.networks:
        path = args.models / f"{name}.onnx"
        if not path.exists():
            tussock.train(
                **options, network=name, minutes=args.minutes, device=args.device, output=path
            )
        print(row(path, patches, args.device), flush=True)


if __name__ == "__main__":
    main()
