"""Going over an image block by block, and joining what the blocks' borders cut."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import shapely

from ..errors import InputError
from .blocks import BlockResult, Task
from .imagery import Window
from .outlines import Objects, outline
from .pieces import FEWEST_CRACKS_TO_JOIN, MOST_CRACKS, Pieces
from .threads import Panel, Runner, ThreadRunner

_BLOCK_SIDE = 1536
_PANEL_WIDTH = 12288
_FEWEST_BLOCKS = 16


def box(window: Window) -> shapely.Polygon:
    return shapely.box(window.left, window.top, window.right, window.bottom)


@dataclass(frozen=True)
class Sweep:
    task: Task
    area: shapely.Geometry | None = None
    """In working pixels. Every object that touches it is found, and perhaps some others."""
    in_bands: bool = False
    """Go in low bands of full width, for files that are stored in strips."""
    block_side: int | None = None

    def _rows_of_blocks(self) -> list[list[Window]]:
        grid = self.task.grid
        pixels = math.prod(grid.shape) if self.area is None else self.area.area
        side = self.block_side or min(_BLOCK_SIDE, math.isqrt(int(pixels) // _FEWEST_BLOCKS))
        height = min(side, max(grid.stride, 448)) if self.in_bands else side
        return grid.blocks(height, side * side // max(height, 1))

    def _panels(self, blocks: list[Window]) -> list[Panel]:
        """Upright panels bound the tiles that wait for the next row of blocks."""
        panels: dict[int, Panel] = {}
        for block in sorted(blocks):
            panels.setdefault(0 if self.in_bands else block.left // _PANEL_WIDTH, []).append(block)
        return [panels[key] for key in sorted(panels)]

    def run(
        self, runner: Runner | None = None, progress: Callable[[float], None] = lambda _: None
    ) -> Generator[BlockResult | Objects, None, None]:
        """Yield each block's result and, now and then, objects joined from several."""
        runner = runner or ThreadRunner(self.task)
        rows = self._rows_of_blocks()
        blocks = [block for row in rows for block in row]
        if self.area is not None:
            shapely.prepare(self.area)
            blocks = [block for block in blocks if self.area.intersects(box(block))]
        total, done = sum(math.prod(block.shape) for block in blocks), 0
        waiting: list[Pieces] = []
        while blocks:
            new_cracks, old_cracks = 0, 0
            with closing(runner(self._panels(blocks))) as results:
                for result in results:
                    if result is not None:
                        yield result
                        done += math.prod(result.block.shape)
                        waiting.append(result.pieces)
                        new_cracks += len(result.pieces.keys)
                    # Waiting for as many again keeps the time linear, even for one huge object.
                    if new_cracks > max(old_cracks, FEWEST_CRACKS_TO_JOIN):
                        yield self._join(waiting)
                        new_cracks, old_cracks = 0, len(waiting[0].keys)
                    progress(min(1, done / total))
            yield self._join(waiting)
            blocks = self._awaited_blocks(waiting[0], rows)

    def _join(self, waiting: list[Pieces]) -> Objects:
        """Return the finished objects, and leave the open pieces in `waiting`."""
        width = self.task.grid.shape[1]
        pieces = Pieces.joined(waiting, width)
        if len(pieces.keys) > MOST_CRACKS:
            raise InputError(
                f"The model joins so much into one object that its outline is over {MOST_CRACKS:,} "
                "pixels long, the limit. Check on a small extent that the model suits this "
                "imagery; if it does, survey the mosaic in separate files."
            )
        waiting[:] = [pieces.select(pieces.is_open)]
        return outline(pieces, width, self.task.card)

    def _awaited_blocks(self, pieces: Pieces, rows: list[list[Window]]) -> list[Window]:
        """Return the blocks outside the area into which its objects run on."""
        if self.area is None or not len(pieces):
            return []
        width = self.task.grid.shape[1]
        y, x = np.divmod(pieces.keys // 4, width)
        order = np.argsort(pieces.owners, kind="stable")
        extents = shapely.multipoints(np.c_[x, y][order] + 0.5, indices=pieces.owners[order])
        wanted = pieces.select(shapely.dwithin(self.area, shapely.envelope(extents), 1.5))
        y, x = wanted.awaited_pixels(width)
        in_row = np.searchsorted([row[0].bottom for row in rows], y, "right")
        in_column = np.searchsorted([block.right for block in rows[0]], x, "right")
        return [rows[row][column] for row, column in set(zip(in_row, in_column, strict=True))]

    def objects(self, runner: Runner | None = None) -> Iterator[Objects]:
        for found in self.run(runner):
            yield found.objects if isinstance(found, BlockResult) else found
