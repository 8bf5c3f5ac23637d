"""The job that turns labels into a model file."""

import hashlib
import json
import shutil
import statistics
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import onnx
import shapely

from .. import __version__
from ..analysis.accelerate import sampled
from ..analysis.accuracy import Outlines
from ..analysis.precision import FEWEST_OBJECTS, checked_card, describe
from ..engine.backend import Backend
from ..engine.devices import reduced_precisions
from ..engine.imagery import Imagery
from ..engine.journal import unfinished_folder
from ..engine.onnx_backend import CpuBackend
from ..engine.outputs import atomic_file
from ..errors import InputError
from ..jobs.feedback import Feedback, Result, Silence
from ..jobs.train import Train
from ..models.card import Card
from ..models.load import Model, load_model
from .cards import first_card, sample_tiles
from .checkpoint import History
from .dataset import load_dataset
from .export import build_model, count_flops, save_model
from .fit import Hardware, fit
from .labels.omissions import describe_omissions, likely_omissions
from .networks import network_class
from .patch import Dataset
from .pictures import draw_curves, draw_validation
from .plan import Plan
from .scoring import evaluate, tuned
from .torch_backend import TorchBackend
from .verdict import verdict

_SECONDS_TO_FIND_OBJECTS = 8


@dataclass(frozen=True)
class _Run:
    graph: onnx.ModelProto
    model: Model
    history: History
    predictions: list[Outlines]


def train(request: Train, feedback: Feedback) -> Result:
    hardware = Hardware.choose(request.device, request.gpus)
    plan = Plan.of(request, hardware)
    dataset = load_dataset(request, feedback, network_class(plan.name).object_pixels, plan.earlier)
    # Before the long part, so that a folder that cannot be written to costs no time.
    with atomic_file(request.run_folder / "split.json") as draft:
        draft.write_text(json.dumps(dataset.split), encoding="utf-8")
    state = unfinished_folder(_description(plan, dataset))
    if state.exists():
        feedback.info("Going on from where the same training was stopped.")
    feedback.info(f"Training {plan.name} on {hardware.name}.")
    runs = [_run(plan, dataset, hardware, seed, state, feedback) for seed in request.seeds]
    kept = runs[0]
    card = _with_precisions(kept.model, dataset, request, feedback).model_copy(update={"name": ""})
    if len(runs) > 1:
        card = card.model_copy(update={"scores": card.scores | {"seeds": _spread(runs, request)}})

    draw_curves([run.history for run in runs], request.seeds, request.run_folder / "curves.png")
    draw_validation(dataset.validation, kept.predictions, request.run_folder / "validation.png")
    figures = card.scores | {key: value for key, value in card.trained_on.items() if key != "split"}
    with atomic_file(request.run_folder / "scores.json") as draft:
        draft.write_text(json.dumps(figures, indent=2), encoding="utf-8")
    save_model(kept.graph, card, request.output)
    shutil.rmtree(state, ignore_errors=True)

    found = [
        (patch, predicted.polygons, predicted.scores)
        for patch, predicted in zip(dataset.validation, kept.predictions, strict=True)
    ]
    sentences = [
        *verdict(card.scores),
        describe_omissions(likely_omissions(dataset, found)),  # type: ignore[arg-type]
        f"Saved {request.output.name}. Pictures and scores are in {request.run_folder}.",
    ]
    return Result("\n".join(filter(None, sentences)), figures | {"output": str(request.output)})


def _description(plan: Plan, dataset: Dataset) -> list[Any]:
    """Everything that a checkpoint depends on."""
    content = hashlib.sha256()
    for patch in dataset.training:
        for array in (patch.image, patch.labelled, patch.classes):
            content.update(array.tobytes())
        content.update(shapely.get_coordinates(patch.outlines).tobytes())
    for tensor in plan.source[0].state_dict().values() if plan.source else ():
        content.update(tensor.numpy().tobytes())
    settings = asdict(replace(plan, source=None, earlier=None))
    return [__version__, settings, dataset.classes, content.hexdigest()]


def _run(
    plan: Plan, dataset: Dataset, hardware: Hardware, seed: int, state: Path, feedback: Feedback
) -> _Run:
    network = plan.network(dataset.classes, seed)
    history = fit(
        network,
        dataset,
        plan.recipe,
        state / f"seed-{seed}.safetensors",
        minutes=plan.minutes,
        epochs=plan.epochs,
        seed=seed,
        hardware=hardware,
        progress=lambda share: feedback.progress(share, f"Training (seed {seed})"),
    )
    feedback.progress(0, "Scoring")
    card = first_card(plan.name, network, dataset, plan.recipe)
    graph, path = build_model(network, sample_tiles(dataset, card.tile)), state / "model.onnx"
    save_model(graph, card, path)
    model = load_model(str(path))
    on_gpu = hardware.device == "cuda"
    backend: Backend = TorchBackend(network, card.tile, "cuda") if on_gpu else CpuBackend(model)
    card = tuned(card, dataset.validation, backend)
    feedback.progress(0.7, "Scoring")
    scores, predictions = evaluate(card, dataset.validation, backend)
    record = {
        "parameters": sum(tensor.numel() for tensor in network.parameters()),
        "gflops_per_mpx": round(count_flops(network, card.tile) / card.tile**2 / 1e3, 1),
        "seconds": round(history.seconds, 1),
        "steps": history.steps,
        "seed": seed,
        "hardware": hardware.name,
        "version": __version__,
    }
    update = {
        "description": f"Finds {', '.join(dataset.classes)}.",
        "switches": plan.switches,
        "scores": scores,
        "trained_on": card.trained_on | record,
        "credit": plan.source[1].credit if plan.source else "",
    }
    return _Run(graph, replace(model, card=card.model_copy(update=update)), history, predictions)


def _with_precisions(model: Model, dataset: Dataset, request: Train, feedback: Feedback) -> Card:
    """Check on the labelled ground or, if that holds too few objects, on the rest of the images."""
    candidates = reduced_precisions(model)
    if not candidates:
        return model.card

    def checked(samples: Iterable[Imagery]) -> Card:
        card = checked_card(
            model, candidates, samples, lambda share: feedback.progress(share, "Checking speed-ups")
        )
        feedback.info(describe(card))
        return card

    patches = [patch for patch in dataset.validation + dataset.training if len(patch.outlines)]
    if sum(len(patch.outlines) for patch in patches) >= FEWEST_OBJECTS:
        with suppress(InputError):
            return checked(patch.imagery for patch in patches)
    if request.images:
        deadline = time.monotonic() + _SECONDS_TO_FIND_OBJECTS
        with suppress(InputError), sampled(request.images, request, model.card, Silence()) as rest:
            return checked(takewhile(lambda _: time.monotonic() < deadline, rest))
    feedback.info(
        f"The model runs in fp32, as {FEWEST_OBJECTS} objects were not at hand to check a faster "
        "precision on. 'accelerate' can do that on more imagery."
    )
    return model.card


def _spread(runs: list[_Run], request: Train) -> dict[str, Any]:
    spread: dict[str, Any] = {"seeds": list(request.seeds)}
    for name in ("f1", "iou", "map50", "map50_95"):
        values = [run.model.card.scores[name] or 0 for run in runs]
        mean, deviation = statistics.mean(values), statistics.stdev(values)
        spread[name] = {"mean": round(mean, 4), "deviation": round(deviation, 4), "each": values}
    return spread
