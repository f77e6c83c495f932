"""Rendering a page, with its pictures inside it."""

import base64
from pathlib import Path
from typing import Any

import jinja2
from numpy.typing import NDArray

from specks import __version__, images
from specks.evaluation.intervals import as_text
from specks.files import write_atomically

REPORT_FILE = "report.html"


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def picture(pixels: NDArray) -> str:
    return data_uri(images.encode(pixels, ".jpg"), "image/jpeg")


def write_page(path: Path, template: str, **content: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("specks.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["score"] = lambda value: "–" if value is None else f"{value:.3f}"
    environment.filters["share"] = as_text
    page = environment.get_template(template).render(version=__version__, **content)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, page.encode(errors="backslashreplace"))
