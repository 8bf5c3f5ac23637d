"""The job that lets a model run in reduced precision, if that changes nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product

import numpy as np
import onnx

from ..engine.devices import reduced_precisions
from ..engine.imagery import ArrayImagery, Imagery, Window
from ..engine.mosaic import open_mosaics
from ..engine.outputs import atomic_file
from ..engine.scale import WorkingImage
from ..errors import DeviceError
from ..jobs.accelerate import Accelerate
from ..jobs.feedback import Feedback, Result
from ..jobs.imagery import ImageryRequest
from ..models.card import Card
from ..models.load import find_model, load_model, read_card, with_card
from .precision import checked_card, describe

_SAMPLE_SIDE = 1024
_MOST_SAMPLES = 200


def accelerate(request: Accelerate, feedback: Feedback) -> Result:
    model = load_model(request.model)
    whole = onnx.load_from_string(find_model(request.model).read_bytes())
    name = read_card(whole).name
    candidates = reduced_precisions(model)
    if not candidates:
        raise DeviceError(
            "This processor has no fast reduced precision that Tussock can use, so there is "
            "nothing to check. The model runs in fp32 as it is."
        )
    with sampled(request.images, request, model.card, feedback) as samples:
        card = checked_card(
            model, candidates, samples, lambda share: feedback.progress(share, "Checking")
        )
    with atomic_file(request.output) as draft:
        draft.write_bytes(with_card(whole, card.model_copy(update={"name": name})))
    return Result(describe(card), {"checks": card.precision_checks, "output": str(request.output)})


@contextmanager
def sampled(
    rasters: Sequence[str], request: ImageryRequest, card: Card, feedback: Feedback
) -> Iterator[Iterator[Imagery]]:
    """Give squares from all over the imagery, at the model's resolution."""
    with open_mosaics(rasters, request, feedback, card.value_range) as mosaics:
        yield _squares([WorkingImage.of(mosaic, card, None).imagery for mosaic in mosaics])


def _squares(images: list[Imagery]) -> Iterator[Imagery]:
    corners = [
        (image, corner)
        for image in images
        for corner in product(*(range(0, side, _SAMPLE_SIDE) for side in image.shape))
    ]
    for at in np.random.default_rng(0).permutation(len(corners))[:_MOST_SAMPLES]:
        image, (top, left) = corners[at]
        square = Window(top, left, top + _SAMPLE_SIDE, left + _SAMPLE_SIDE)
        yield ArrayImagery(*image.read(square.intersection(Window(0, 0, *image.shape))))
