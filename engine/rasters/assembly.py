"""From open files to the imagery of a survey: decoded, cached, joined and without its collar."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rasterio.transform import Affine

from ..imagery import Imagery
from .cache import Cache, Chunked
from .collar import WithoutCollar
from .decoding import FileImagery
from .placement import Placement
from .survey import Frame, Joined, Regridded, overlap_share

_REGRIDDED_CHUNK = 256, 512
_COLLAR_NOTES = 4096


class Part(NamedTuple):
    """One file of a survey."""

    pixels: FileImagery
    frame: Frame


@dataclass(frozen=True)
class Assembler:
    """All the mosaics of a run share its caches, so memory does not grow with their number."""

    chunks: Cache
    collar_notes: Cache = field(default_factory=lambda: Cache(_COLLAR_NOTES, lambda _: 1))

    def single(self, part: Part) -> Imagery:
        decoded = self._decoded(part)
        # A camera's frame is all picture, however much of it is glare or shadow.
        return decoded if part.frame.placement.is_photo else self._without_collar(decoded, [part])

    def joined(self, parts: Sequence[Part], frame: Frame) -> tuple[Imagery, Joined]:
        """Return the imagery, and the joint that knows which part lies where."""
        grid, bands = frame.placement, parts[0].pixels.band_count
        places = [part.frame.window_in(grid) for part in parts]
        aligned = [part.frame.is_aligned_with(grid) for part in parts]
        if all(aligned) and overlap_share(places) == 0:
            # Cut from one mosaic: the cuts are no edges, and a collar runs on across them.
            joined = Joined(frame.shape, bands, [self._decoded(part) for part in parts], places)
            return self._without_collar(joined, parts), joined
        layers = [
            self.single(part) if fits else self._regridded(self.single(part), part.frame, grid)
            for part, fits in zip(parts, aligned, strict=True)
        ]
        joined = Joined(frame.shape, bands, layers, places)
        return joined, joined

    def north_up(self, imagery: Imagery, frame: Frame) -> tuple[Imagery, Frame]:
        """Mirror imagery whose rows run north or whose columns run west."""
        (height, width), transform = frame.shape, frame.placement.transform
        across = Affine(-1, 0, width, 0, 1, 0) if transform.a < 0 else Affine.identity()
        down = Affine(1, 0, 0, 0, -1, height) if transform.e > 0 else Affine.identity()
        if (across @ down).is_identity:
            return imagery, frame
        grid = frame.placement._replace(transform=transform @ across @ down)
        return self._regridded(imagery, frame, grid), Frame(frame.shape, grid)

    def _decoded(self, part: Part) -> Imagery:
        file = part.pixels.file
        return Chunked(part.pixels, file.chunk, self.chunks, file.sequential)

    def _regridded(self, imagery: Imagery, frame: Frame, grid: Placement) -> Imagery:
        place = frame.window_in(grid)
        regridded = Regridded(imagery, frame.placement, grid, place)
        return Chunked(regridded, _REGRIDDED_CHUNK, self.chunks)

    def _without_collar(self, imagery: Imagery, parts: Sequence[Part]) -> Imagery:
        files = [part.pixels for part in parts]
        return WithoutCollar(
            imagery,
            self.collar_notes,
            lossy=any(one.file.lossy for one in files),
            masked=any(one.bands.alpha or one.bands.has_mask for one in files),
            declared=files[0].declared_blank,
        )
