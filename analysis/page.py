"""Results as one HTML page that loads nothing from elsewhere."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2

from .. import __version__
from ..engine.outputs import atomic_file
from ..jobs.places import PACKAGE_FOLDER
from .charts import Chart, Picture, draw
from .tables import Table, caption, shown


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Section":
        tables = [Table(**table) for table in record["tables"]]
        charts = [Chart(**chart) for chart in record["charts"]]
        return cls(record["title"], record["paragraphs"], tables, charts)


def _data_url(content: bytes | str, media_type: str) -> str:
    data = content.encode() if isinstance(content, str) else content
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def write_page(path: Path, title: str, sections: Sequence[Section]) -> None:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(PACKAGE_FOLDER / "resources"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"caption": caption, "shown": shown, "draw": draw, "data_url": _data_url}
    template = templates.get_template("report.html")
    page = template.render(title=title, sections=sections, version=__version__)
    with atomic_file(path) as draft:
        draft.write_text(page, encoding="utf-8")
