"""The main job: rasters and a model in, a GeoPackage of measured objects out."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from .. import __version__
from ..errors import InputError
from ..jobs.feedback import Feedback, Result
from ..jobs.segment import Segment
from ..models.load import Model, load_model
from .blocks import BlockResult
from .devices import Device
from .footprint import Footprint
from .geopackage import atomic_geopackage
from .imagery import Window
from .journal import Journal
from .outputs import atomic_file
from .probability import probability_writer
from .review import doubtful_squares
from .scale import WorkingImage, open_images
from .summary import summarise
from .surveyed import area_in_pixels, requested_area
from .sweep import Sweep
from .vectors import Layer, write_layer
from .workers import LocalWorkers, Workers
from .writer import ObjectWriter


def segment(request: Segment, feedback: Feedback) -> Result:
    started = time.monotonic()
    model = _with_settings(load_model(request.model), request)
    with ExitStack() as stack:
        images = stack.enter_context(open_images(request, model.card, feedback))
        _check(images, model, request, feedback)
        areas = _areas(images, request)
        workers = _workers(request, model, stack)
        feedback.info(f"Running {model.card.name} on {workers.device}.")

        # Leaving the stack publishes these in reverse, so the likelier failure comes first.
        probability = request.probability and stack.enter_context(atomic_file(request.probability))
        draft = stack.enter_context(atomic_geopackage(request.output))
        blank = Layer(
            np.empty(0, object), {}, images[0].crs, _record(images, model, request, workers.device)
        )
        writer = ObjectWriter(draft, blank, model.card.classes, request)
        survey = _Survey(request, feedback, model, workers, images, areas, writer, probability)
        for index in range(len(images)):
            survey.examine(index)
        writer.flush()
        surveyed = survey.surveyed(blank)
        write_layer(draft, "surveyed", surveyed)
        if request.review_areas:
            write_layer(draft, "review", survey.review(blank))
    for journal in survey.journals:
        journal.discard()
    return summarise(request, writer, surveyed, workers.device, time.monotonic() - started)


def _with_settings(model: Model, request: Segment) -> Model:
    settings = {"threshold": request.threshold, "min_score": request.min_score}
    given = {name: value for name, value in settings.items() if value is not None}
    return replace(model, card=model.card.model_copy(update=given))


def _check(images: list[WorkingImage], model: Model, request: Segment, feedback: Feedback) -> None:
    first = images[0]
    if len({image.crs is None for image in images}) > 1:
        raise InputError("Some rasters are georeferenced and some are not. Run them separately.")
    for image in images[1:]:
        corner = Layer(image.to_map(shapely.points([[0, 0]])), {}, image.crs).to_crs(first.crs)
        if not np.isfinite(shapely.bounds(corner.geometries)).all():
            raise InputError(
                f"{image.mosaic.name} lies too far from {first.mosaic.name} to share its CRS. Run "
                "them separately."
            )
    if request.probability and len(images) > 1:
        raise InputError("A probability raster needs a single mosaic. Run these one at a time.")
    if (request.min_area or 0) > (request.max_area or math.inf):
        raise InputError("The smallest area is above the largest. Correct one of them.")
    if not first.mosaic.ground.has_scale:
        if request.min_area or request.max_area:
            raise InputError(
                f"{first.mosaic.name} has no scale, so size limits in m² mean nothing. Also give "
                "its pixel size (--gsd)."
            )
        feedback.warning(
            f"{first.mosaic.name} has no georeferencing, so the fields in metres stay empty. "
            "Give its pixel size (--gsd) to fill them."
        )
    bands = len(first.imagery.read(Window(0, 0, 1, 1)).values)
    if bands != len(model.card.bands):
        raise InputError(
            f"The model takes {len(model.card.bands)} bands, not {bands}. List that many band "
            "numbers (--bands), in the order in which it was trained."
        )


def _areas(images: list[WorkingImage], request: Segment) -> list[shapely.Geometry | None]:
    asked = requested_area(request, images[0].crs)
    if asked is None:
        return [None] * len(images)
    areas = [area_in_pixels(asked, image) for image in images]
    if all(area.is_empty for area in areas):
        raise InputError(
            "The extent or mask does not overlap the imagery. Check that both lie in the same "
            "place, and that each has the right CRS."
        )
    return areas


def _workers(request: Segment, model: Model, stack: ExitStack) -> Workers:
    if request.scheduler is None:
        return LocalWorkers(request, model)
    from .cluster import ClusterWorkers

    return stack.enter_context(closing(ClusterWorkers(request, model)))


def _record(
    images: list[WorkingImage], model: Model, request: Segment, device: Device
) -> dict[str, Any]:
    about = model.card.model_dump(include={"name", "network", "classes", "scores", "credit"})
    return {
        "version": __version__,
        "model": about | {"sha256": model.sha256},
        "settings": {
            **model.card.model_dump(include={"threshold", "min_score", "min_pixels"}),
            "min_area": request.min_area,
            "max_area": request.max_area,
            "resolution_m": images[0].resolution_m,
        },
        "precision": device.precision,
        "imagery": request.imagery_settings(),
        "rasters": request.located_rasters(),
        "metres_per_unit": images[0].mosaic.ground.metres_per_unit,
    }


@dataclass
class _Survey:
    request: Segment
    feedback: Feedback
    model: Model
    workers: Workers
    images: list[WorkingImage]
    areas: list[shapely.Geometry | None]
    writer: ObjectWriter
    probability: Path | None
    journals: list[Journal] = field(default_factory=list)
    footprints: dict[int, shapely.Geometry] = field(default_factory=dict)
    doubts: dict[int, list[np.ndarray]] = field(default_factory=dict)

    def examine(self, index: int) -> None:
        image, area = self.images[index], self.areas[index]
        if area is not None and area.is_empty:
            return
        sizes = [math.prod(each.imagery.shape) for each in self.images]
        before, total = sum(sizes[:index]), sum(sizes)

        def progress(share: float) -> None:
            self.feedback.progress((before + share * sizes[index]) / total, "Segmenting")

        task, runner = self.workers.prepare(index, image)
        if (journal := self._journal(index)) is not None:
            runner = journal.around(runner)
        footprint, doubts = Footprint(image.imagery.shape[1]), self.doubts.setdefault(index, [])
        with ExitStack() as stack:
            takers: list[Callable[[BlockResult], None]] = [footprint.add]
            if self.probability:
                takers.append(stack.enter_context(probability_writer(self.probability, image)))
            sweep = Sweep(task, area, in_bands=image.mosaic.is_striped)
            for found in stack.enter_context(closing(sweep.run(runner, progress))):
                if isinstance(found, BlockResult):
                    for take in takers:
                        take(found)
                    if found.doubt is not None:
                        doubts.append(found.doubt)
                    found = found.objects
                self.writer.add(found, image, area, before + 1)
        self.footprints[index] = footprint.within(area)

    def _journal(self, index: int) -> Journal | None:
        request, image = self.request, self.images[index]
        settings = [
            __version__,
            self.model.sha256,
            self.model.card.model_dump(),
            request.imagery_settings(),
            [
                image.imagery.shape,
                tuple(image.transform),
                self.workers.device.name,
                self.workers.device.precision,
            ],
            [bool(request.probability), bool(request.review_areas)],
        ]
        journal = Journal.of(image.mosaic.files, settings)
        if journal is not None:
            self.journals.append(journal)
            if kept := len(journal):
                self.feedback.info(f"Resuming: {kept} blocks were finished by an earlier run.")
        return journal

    def _placed(self, index: int, geometries: np.ndarray, blank: Layer) -> np.ndarray:
        image = self.images[index]
        return Layer(image.to_map(geometries), {}, image.crs).to_crs(blank.crs).geometries

    def surveyed(self, blank: Layer) -> Layer:
        seen = {index: shape for index, shape in self.footprints.items() if not shape.is_empty}
        if not seen:
            where = "" if self.areas[0] is None else " inside the extent or mask"
            raise InputError(
                f"There is no imagery{where}: every pixel is transparent or no-data. Check the "
                "raster's alpha band and no-data value, and the place."
            )
        shapes = np.array(
            [self._placed(index, np.array([shape]), blank)[0] for index, shape in seen.items()],
            object,
        )
        names = np.array([self.images[index].mosaic.name for index in seen], object)
        fields = {"area_m2": blank.ground.area(shapes), "source": names}
        return replace(blank, geometries=shapes, fields=fields)

    def review(self, blank: Layer) -> Layer:
        count, shapes, shares = self.request.review_areas, [], []
        for index, footprint in self.footprints.items():
            squares, doubt = doubtful_squares(self.doubts[index], count, footprint)
            shapes.append(self._placed(index, squares, blank))
            shares.append(doubt)
        doubt = np.concatenate(shares)
        worst = np.argsort(-doubt, kind="stable")[:count]
        fields = {"rank": np.arange(1, len(worst) + 1), "doubt_pct": 100 * doubt[worst]}
        return replace(blank, geometries=np.concatenate(shapes)[worst], fields=fields)
