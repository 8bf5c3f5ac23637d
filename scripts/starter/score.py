"""Score a model on the validation plots of neon-tree-plots: box F1 at IoU 0.4, by site."""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import shapely
from plots import drawn_boxes, listed_plots

import tussock
from tussock.analysis.accuracy import Outlines, Tally
from tussock.analysis.comparison import Comparison
from tussock.engine.mosaic import open_mosaics
from tussock.engine.scale import WorkingImage
from tussock.engine.vectors import read_layer
from tussock.jobs.feedback import Feedback
from tussock.jobs.imagery import ImageryRequest
from tussock.models.load import read_card, with_card

_IOU = 0.4


def tally(data: Path, name: str, model: Path) -> Tally:
    raster = data / "neon-tree-plots/images" / name
    gsd = 0.1 if raster.suffix == ".jpg" else None
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "crowns.gpkg")
        tussock.segment(raster, model=model, output=output, gsd=gsd)
        crowns = read_layer(str(output), "objects").geometries
    with open_mosaics([str(raster)], ImageryRequest(), Feedback()) as (mosaic,):
        found = shapely.envelope(WorkingImage(mosaic, mosaic.imagery).to_pixels(crowns))
    drawn = shapely.box(*drawn_boxes(data, name).T)
    return Comparison(
        *(Outlines(boxes, np.zeros(len(boxes))) for boxes in (found, drawn))
    ).matching.tally(_IOU)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--record", action="store_true", help="write the scores into its card")
    args = parser.parse_args()
    sites: dict[str, Tally] = defaultdict(Tally)
    for plot in listed_plots(args.data, "val"):
        sites[plot["site"]] += tally(args.data, plot["image_path"], args.model)
    sites["all"] = total = sum(sites.values(), Tally())
    print("| Site | Boxes | Precision | Recall | F1 (95%) |\n|---|---|---|---|---|")
    for site, one in sites.items():
        low, high = one.intervals()["f1"]
        print(
            f"| {site} | {one.reference} | {one.precision:.2f} | {one.recall:.2f} "
            f"| {one.f1:.3f} ({low:.2f} to {high:.2f}) |"
        )
    if args.record:
        model = onnx.load(args.model)
        scores = {"box_f1": round(total.f1, 3), "box_iou": _IOU, "objects": total.reference}
        args.model.write_bytes(
            with_card(model, read_card(model).model_copy(update={"scores": scores}))
        )


if __name__ == "__main__":
    main()
