"""`build MODEL`, or `predict MODEL RASTER OVERLAP`. Runs in the environment of SAHI."""

import json
import sys

import sahi
import ultralytics
from sahi.predict import get_sliced_prediction

DESIGN = "yolo11s-seg"
TILE = 640
"""Ultralytics' default."""


def build(path: str) -> None:
    ultralytics.settings.update(sync=False)
    ultralytics.YOLO(f"{DESIGN}.yaml").save(path)


def predict(path: str, raster: str, overlap: str) -> None:
    model = sahi.AutoDetectionModel.from_pretrained("ultralytics", model_path=path, device="cpu")
    millions = sum(weights.numel() for weights in model.model.parameters()) / 1e6
    result = get_sliced_prediction(
        raster,
        model,
        slice_height=TILE,
        slice_width=TILE,
        overlap_height_ratio=float(overlap),
        overlap_width_ratio=float(overlap),
    )
    name = f"SAHI {sahi.__version__}, untrained {DESIGN} ({millions:.1f} M parameters)"
    print(json.dumps({"name": name, "objects": len(result.object_prediction_list)}))


if __name__ == "__main__":
    {"build": build, "predict": predict}[sys.argv[1]](*sys.argv[2:])
