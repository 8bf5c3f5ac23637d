"""A "green is foreground" model and rasters of discs, so that every error is the engine's."""

import json

import numpy as np
import onnx
import rasterio
from onnx import TensorProto, helper, numpy_helper
from rasterio.transform import Affine

SAND, LEAF = np.array([170.0, 130.0, 110.0]), np.array([70.0, 110.0, 50.0])
GSD = 0.03
UTM = "EPSG:32647"
TRANSFORM = Affine(GSD, 0, 500_000, 0, -GSD, 4_319_000)
DISCS = [(40, 50, 6), (128, 128, 20), (240, 100, 12), (300, 241, 30), (450, 330, 9)]
"""Column, row and radius in pixels."""


def write_graph(path, nodes, weights, outputs, metadata, shape, opset=17):
    graph = helper.make_graph(
        nodes,
        "probe",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def write_probe(path, tile=256, **keys):
    """Write the model in Deepness's format; `keys` go into its metadata."""
    weight = np.zeros((2, 3, 1, 1), np.float32)
    weight[1, :2, 0, 0] = -15, 15
    nodes = [
        helper.make_node("Conv", ["image", "weight"], ["logit"]),
        helper.make_node("Softmax", ["logit"], ["probability"], axis=1),
    ]
    card = {
        "model_type": "Segmentor",
        "class_names": {0: "background", 1: "shrub"},
        "resolution": 100 * GSD,
    }
    metadata = {key: json.dumps(value) for key, value in (card | keys).items()}
    return write_graph(
        path, nodes, {"weight": weight}, ["probability"], metadata, [1, 3, tile, tile]
    )


def paint(cover):
    """Turn each pixel's share of leaf into bands."""
    return (SAND[:, None, None] + cover * (LEAF - SAND)[:, None, None]).round().astype(np.uint8)


def disc_cover(discs=DISCS, shape=(400, 520)):
    rows, columns = np.indices(shape) + 0.5
    cover = np.zeros(shape)
    for x, y, radius in discs:
        cover = np.maximum(cover, (radius - np.hypot(columns - x, rows - y) + 0.5).clip(0, 1))
    return cover


def write_raster(path, values, crs=UTM, transform=TRANSFORM, **options):
    count, height, width = values.shape
    profile = {"driver": "GTiff", "dtype": values.dtype, "crs": crs, "transform": transform}
    with rasterio.open(
        path, "w", count=count, height=height, width=width, **(profile | options)
    ) as raster:
        raster.write(values)
    return path


def write_discs(path, discs=DISCS, shape=(400, 520), **options):
    return write_raster(path, paint(disc_cover(discs, shape)), **options)


def disc_areas(discs=DISCS):
    """The true areas in square metres, smallest first."""
    return sorted(np.pi * (radius * GSD) ** 2 for _, _, radius in discs)
