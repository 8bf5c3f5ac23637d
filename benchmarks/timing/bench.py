"""What the cases share: options, folders, the probe and the peers."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import probe

from tussock.models.card import CARD_KEY

from . import programs
from .mosaics import discs, mosaic
from .process import log, run
from .programs import Program, Timing

Entry = Callable[[], Timing]
_TINY_MPX = 0.01


@dataclass(frozen=True)
class Bench:
    options: Namespace
    work: Path
    """Is kept between runs."""
    scratch: Path

    @property
    def mpx(self) -> float:
        return self.options.mpx or 144

    def peer_mpx(self, mpx: float) -> float:
        return min(mpx, self.options.peer_mpx or mpx)

    def discs(self, mpx: float, gsd: float = probe.GSD, strips: bool = False) -> Path:
        return mosaic(self.work, discs(), mpx, gsd, strips)

    def tiny_raster(self, gsd: float | None = None) -> Path:
        """Return a raster on which a run is all start-up."""
        return self.discs(_TINY_MPX, gsd or probe.GSD)

    @cached_property
    def probe_model(self) -> Path:
        return probe.write_probe(self.scratch / "probe.onnx")

    def _warmed(self, program: Program) -> Program:
        """Run a program once, so that no timed run reads or compiles its libraries."""
        program(self.discs(0.25), self.probe_model)
        return program

    def tussock(self, label: str = "Tussock", *options: str) -> Program:
        return self._warmed(programs.tussock(self.scratch, label, *options))

    @cached_property
    def _peers(self) -> list[Program]:
        peers = [programs.geodeep(self.scratch, self.work, self.options.geodeep)]
        if self.options.deepness:
            peers.append(programs.deepness(self.scratch, self.work, self.options.deepness))
        return [self._warmed(peer) for peer in peers]

    def peers(self, raster: Path, model: Path) -> list[Entry]:
        """A model of Tussock's own is exported for them."""
        if self.options.no_peers:
            return []
        if CARD_KEY.encode() in model.read_bytes():
            original, model = model, self.scratch / "exported.onnx"
            log(f"Exporting {original}")
            run(["tussock", "export", original, "--deepness", "--output", model, "--overwrite"])
        return [partial(peer, raster, model) for peer in self._peers]

    def in_turn(self, entries: Sequence[Entry]) -> list[Timing]:
        """Return each entry's median run. Taking turns spreads a slow spell over all of them."""
        runs: list[list[Timing]] = [[] for _ in entries]
        for _ in range(self.options.repeat):
            for entry, own in zip(entries, runs, strict=True):
                own.append(entry())
                log(f"{own[-1].name}: {own[-1].usage.seconds:.1f} s")
        return [sorted(own, key=lambda one: one.usage.seconds)[len(own) // 2] for own in runs]
