"""Trained networks against the peers, on the same imagery at the same resolution."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tussock.errors import ModelError
from tussock.models.card import Card
from tussock.models.load import load_model

from . import programs
from .bench import Bench, Entry
from .mosaics import mosaic, patchwork
from .programs import Timing
from .tables import comparison

_BASELINE = "ghost-deeplab"
DEFAULT_MPX = {_BASELINE: 144, "sprig": 144, "hpa-unet": 16, "vdp-unet": 16, "cryoflora": 144}
_UNTRAINED = (
    "SAHI's model is untrained. It finds nothing, so it is spared the work on masks and on "
    "merging them, and a trained one would be slower. By default Ultralytics leaves one core "
    "idle, so also compare the CPU seconds."
)


def _card(model: Path) -> Card:
    card = load_model(str(model)).card
    if card.resolution_m is None:
        raise ModelError(f"{model} states no resolution. Train it on images with a scale (--gsd).")
    return card


def _raster(bench: Bench, card: Card, mpx: float) -> Path:
    pattern = patchwork(bench.options.images, bench.options.gsd / card.resolution_m)
    return mosaic(bench.work, pattern, mpx, card.resolution_m)


def _peers(bench: Bench, model: Path, card: Card, mpx: float) -> list[Entry]:
    if bench.options.no_peers:
        return []
    raster = _raster(bench, card, bench.peer_mpx(mpx))
    if card.layout != "instances":
        return bench.peers(raster, model)
    return [partial(programs.sahi(bench.scratch, bench.work, card.overlap / card.tile), raster)]


def _lead(own: list[Timing], peers: list[Timing]) -> str:
    best = max(peers, key=lambda one: one.speed)
    default, exact = (one.speed / best.speed for one in own)
    text = f"Against {best.name}: {default:.2f}x with default settings, and {exact:.2f}x in fp32."
    if best.mpx < own[0].mpx:
        text += " The peers had a smaller mosaic, on which start-up weighs more."
    return text


def compare(bench: Bench) -> Iterator[str]:
    options = bench.options
    names = [name for name in DEFAULT_MPX if name in options.networks]
    # Sprig is set against the peers' Ghost-DeepLab.
    rivals = {name: _BASELINE if name == "sprig" else name for name in names}
    models = {name: options.models / f"{name}.onnx" for name in [*names, *rivals.values()]}
    cards = {name: _card(model) for name, model in models.items()}
    ours = [bench.tussock(), bench.tussock("Tussock, --precision fp32", "--precision", "fp32")]
    peers: dict[str, list[Timing]] = {}
    for name, rival in rivals.items():
        card, mpx = cards[name], options.mpx or DEFAULT_MPX[name]
        # So that the timed run finds the compiled model, as every run but a model's first does.
        ours[0](bench.tiny_raster(card.resolution_m), models[name])
        entries = [partial(program, _raster(bench, card, mpx), models[name]) for program in ours]
        if rival not in peers:
            entries += _peers(bench, models[rival], cards[rival], mpx)
        timings = bench.in_turn(entries)
        own, others = timings[:2], peers.setdefault(rival, timings[2:])
        yield f"## {name} at {100 * card.resolution_m:.3g} cm"
        yield f"Tiles of {card.tile} px overlap by {card.overlap} px."
        yield comparison(own + others)
        if others:
            if rival != name:
                yield f"The peers ran {rival} at {100 * cards[rival].resolution_m:.3g} cm."
            if card.layout == "instances":
                yield _UNTRAINED
            yield _lead(own, others)
