from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from specks.cli.console import Bits, Json, MinConfidence, Model, print_json, print_table
from specks.errors import FileError
from specks.progress import log

if TYPE_CHECKING:
    from specks.detections import Detections

_SUFFIXES = ".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"
_MOST_OF_A_CLASS = 200


def _chosen(found: Detections, image: Path, number: int | None, name: str | None) -> Detections:
    if name is not None:
        known = [own.casefold() for own in found.class_names]
        if name.casefold() not in known:
            raise typer.BadParameter(f"--class takes one of {', '.join(found.class_names)}")
        found = found[found.class_id == known.index(name.casefold())]
    if not found:
        cause = f"has no {name or 'detection'} to explain; try a lower --min-confidence"
        raise FileError(image, cause)
    if number is None and name is not None:
        return found[:_MOST_OF_A_CLASS]
    if (number or 0) >= len(found):
        raise FileError(image, f"has {len(found)} detections, numbered from 0, and no {number}")
    return found[number or 0]


def explain(
    model: Model,
    image: Annotated[Path, typer.Argument(help="An image file.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new picture, such as heat.png.")],
    detection: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="In the order of `detect`. [default: 0, the surest]"),
    ] = None,
    class_name: Annotated[
        str | None, typer.Option("--class", metavar="NAME", help="Every detection of this class.")
    ] = None,
    close_up: Annotated[
        bool, typer.Option("--close-up", help="Magnify, in place of the whole frame.")
    ] = False,
    min_confidence: MinConfidence = None,
    json: Json = False,
    bits: Bits = None,
) -> None:
    """Draw a heat map of what drove a detection."""
    if out.suffix.lower() not in _SUFFIXES:
        raise typer.BadParameter(f"--out must end in {', '.join(_SUFFIXES)}")
    from specks import images
    from specks.files import require_new
    from specks.runtime.detector import Detector
    from specks.sources.reader import read_image
    from specks.studies import explain as study

    require_new(out)
    detector, frame = Detector.load(model), read_image(image)
    found = detector(frame, min_confidence=min_confidence, bits=bits)
    result = study.explain(detector, frame, _chosen(found, image, detection, class_name), bits)
    images.save(study.heat_picture(frame.pixels, result, close_up=close_up), out)
    rows = [
        record | {"hottest_xyxy": patch.round(2).tolist(), "confidence_lost": round(lost, 5)}
        for record, patch, lost in zip(
            result.found.to_records(), result.hottest, result.lost.tolist(), strict=True
        )
    ]
    if json:
        print_json({"source": str(image), "detections": rows})
    else:
        heading = "detection", "confidence", "box", "hottest patch", "hiding it costs"
        print_table(heading, (list(row.values()) for row in rows))
    log.info("the heat map is %s", out)
