"""An inspection as an operator sees it: the whole part, and each finding magnified."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.drawing import LABEL_COLOUR, magnified, outline
from specks.errors import FileError
from specks.guard.entries import findings_to_review
from specks.line.records.database import LogEntry
from specks.sources.reader import image_size, read_image, read_preview

CLOSE_UPS_AT_ONCE = 60
_VIEW_WH, _CLOSE_UP_PX = (1400, 1000), 240
_PREVIEW_PX = (
    600  # A frame with no finding is decoded at a fraction of its size, but this at least.
)
_FINDING = 255, 30, 30

Frames = Mapping[int, NDArray | Path]  # by camera, in memory or in the store


class Pictures(NamedTuple):
    view: bytes  # JPEG
    close_ups: dict[int, bytes]  # by the finding's index
    layout: dict[str, Any]  # This has boxes as shares of the view, for the page to mark.


def _places(sizes: list[tuple[int, int]], cameras: list[dict[str, Any]]) -> NDArray:
    """Returns each frame's box in millimetres on the part, or else lays them side by side."""
    places, left = [], 0.0
    for size, camera in zip(np.array(sizes, float), cameras, strict=True):
        if position := camera["position_mm"]:
            places.append(np.r_[position, position + size / camera["px_per_mm"]])
        else:
            places.append(np.r_[left, 0, left + size[0], size[1]])
            left += size[0] * 1.01
    return np.array(places)


def _stitched(
    shrunk: dict[int, NDArray], known_sizes: dict[int, tuple[int, int]], entry: LogEntry
) -> tuple[NDArray, dict[str, Any]]:
    """A camera with no frame keeps its place, so that the others never pass for the whole part."""
    cameras = entry.details["cameras"]
    sizes = [known_sizes.get(index, max(known_sizes.values())) for index in range(len(cameras))]
    places = _places(sizes, cameras)
    places -= np.tile(places[:, :2].min(0), 2)
    places = np.rint(places * (_VIEW_WH / places[:, 2:].max(0)).min()).astype(int)
    places[:, 2:] = np.maximum(places[:, 2:], places[:, :2] + 1)
    view_wh = places[:, 2:].max(0)
    canvas: NDArray = np.zeros((*view_wh[::-1], 3), np.uint8)

    def in_view(camera: int, xyxy: list[float]) -> NDArray:
        corner, far = places[camera].reshape(2, 2)
        return np.tile(corner, 2) + xyxy * np.tile((far - corner) / sizes[camera], 2)

    def as_shares(xyxy: NDArray) -> list[float]:
        return (xyxy / np.tile(view_wh, 2)).round(4).tolist()

    for index, pixels in shrunk.items():
        x1, y1, x2, y2 = places[index].tolist()
        canvas[y1:y2, x1:x2] = cv2.resize(pixels, (x2 - x1, y2 - y1), interpolation=cv2.INTER_AREA)
    for index in shrunk:
        if region := cameras[index]["region"]:
            outline(canvas, in_view(index, region), LABEL_COLOUR, 2)
    findings = findings_to_review(entry)
    return canvas, {
        "aspect": float(view_wh[0] / view_wh[1]),
        "marks": [as_shares(in_view(each["camera"], each["xyxy"])) for each in findings],
        "missing": [
            {"name": camera["name"], "box": as_shares(places[index])}
            for index, camera in enumerate(cameras)
            if index not in shrunk
        ],
    }


def _close_up(pixels: NDArray, xyxy: NDArray) -> bytes:
    return images.encode(magnified(pixels, xyxy, {_FINDING: xyxy[None]}, _CLOSE_UP_PX), ".jpg")


def render(entry: LogEntry, frames: Frames, first: int = 0) -> Pictures | None:
    """Makes the view, and a batch of close-ups from the finding `first` on.

    Each stored frame is decoded once, and only one is in memory at a time.
    """
    findings = list(enumerate(findings_to_review(entry)))[first : first + CLOSE_UPS_AT_ONCE]
    shrunk, sizes, close_ups = {}, {}, dict[int, bytes]()
    for camera, frame in sorted(frames.items()):
        own = {index: each["xyxy"] for index, each in findings if each["camera"] == camera}
        with suppress(FileError):  # The frame was pruned, or is damaged.
            if isinstance(frame, Path):
                size = image_size(frame)
                pixels = (read_image(frame) if own else read_preview(frame, _PREVIEW_PX)).pixels
            else:
                size, pixels = (frame.shape[1], frame.shape[0]), frame
            close_ups |= {index: _close_up(pixels, np.array(xyxy)) for index, xyxy in own.items()}
            scale = max(_PREVIEW_PX / min(pixels.shape[:2]), 1e-3)
            shrunk[camera], sizes[camera] = images.viewable(images.halved(pixels, scale)[0]), size
    if not shrunk:
        return None
    view, layout = _stitched(shrunk, sizes, entry)
    return Pictures(images.encode(view, ".jpg"), close_ups, layout)
