"""What a finished run says about itself."""

import math
from typing import Any

from ..jobs.feedback import Result
from ..jobs.segment import Segment
from .devices import Device
from .vectors import Layer
from .writer import ObjectWriter, Total


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value


def _lines(totals: dict[str, Total]) -> list[str]:
    return [
        f"  {name}: {total.count:,}"
        + ("" if math.isnan(total.area_m2) else f", together {total.area_m2:,.2f} m²")
        for name, total in sorted(totals.items())
    ]


def _figures(totals: dict[str, Total]) -> dict[str, Any]:
    return {
        name: {"count": total.count, "area_m2": _known(total.area_m2)}
        for name, total in sorted(totals.items())
    }


def summarise(
    request: Segment, writer: ObjectWriter, surveyed: Layer, device: Device, seconds: float
) -> Result:
    area = _known(float(surveyed.fields["area_m2"].sum()))
    ground = "" if area is None else f" on {area:,.1f} m²"
    noun = "object" if writer.count == 1 else "objects"
    lines = [f"Found {writer.count:,} {noun}{ground} in {seconds:.1f} s.", *_lines(writer.by_class)]
    if len(surveyed) > 1:
        names = surveyed.fields["source"]
        lines += ["By image:", *_lines({name: Total() for name in names} | writer.by_source)]
    values = {
        "count": writer.count,
        "surveyed_m2": area,
        "classes": _figures(writer.by_class),
        "sources": _figures(writer.by_source),
        "device": device.name,
        "precision": device.precision,
        "seconds": seconds,
        "output": str(request.output),
    }
    return Result("\n".join(lines), values)
