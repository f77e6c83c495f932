"""An inspection as an operator sees it: the whole bag, and each finding magnified."""

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import boxes, images
from specks.drawing import magnified, outline
from specks.guard.history import CameraPlacement, Details

_VIEW_WH = 1400, 900
_FINDING, _REGION = (255, 30, 30), (0, 200, 255)


def _places(frames: dict[int, NDArray], cameras: list[CameraPlacement]) -> dict[int, NDArray]:
    """Returns each frame's box in millimetres on the bag, or else lays them side by side."""
    places, left = {}, 0.0
    for index, pixels in sorted(frames.items()):
        size, camera = np.array(pixels.shape[1::-1], float), cameras[index]
        if camera.position_mm and camera.px_per_mm:
            places[index] = np.r_[camera.position_mm, camera.position_mm + size / camera.px_per_mm]
        else:
            places[index] = np.r_[left, 0, left + size[0], size[1]]
            left += size[0] * 1.01
    return places


def stitched(frames: dict[int, NDArray], details: Details) -> NDArray:
    places = _places(frames, details.cameras)
    corners = np.reshape(list(places.values()), (-1, 2))
    extent = corners.max(0) - corners.min(0)
    zoom = (_VIEW_WH / extent).min()
    canvas = np.zeros((*np.ceil(extent[::-1] * zoom).astype(int) + 1, 3), np.uint8)
    maps = {}
    for index, place in places.items():
        corner = ((place[:2] - corners.min(0)) * zoom).astype(int)
        scale = (place[2] - place[0]) * zoom / frames[index].shape[1]
        small = images.viewable(images.rescaled(frames[index], scale))
        part = canvas[corner[1] :, corner[0] :][: small.shape[0], : small.shape[1]]
        part[:] = small[: part.shape[0], : part.shape[1]]
        maps[index] = scale, np.tile(corner, 2)
    for index, (scale, corner) in maps.items():
        if region := details.cameras[index].region:
            outline(canvas, np.array(region) * scale + corner, _REGION)
    for number, finding in enumerate(details.findings, 1):
        if finding.camera in maps:
            scale, corner = maps[finding.camera]
            xyxy = np.array(finding.xyxy) * scale + corner
            (x, y), radius = (
                boxes.centres(xyxy).astype(int).tolist(),
                int(boxes.sides(xyxy).max() * 0.7) + 16,
            )
            for colour, thickness in (((255, 255, 255), 9), (_FINDING, 4)):
                cv2.circle(canvas, (x, y), radius, colour, thickness, cv2.LINE_AA)
            for colour, shift in (((255, 255, 255), 2), (_FINDING, 0)):
                cv2.putText(
                    canvas,
                    str(number),
                    (x + radius + 6 + shift, y + 10 + shift),
                    cv2.FONT_HERSHEY_SIMPLEX,
                    1.1,
                    colour,
                    3,
                )
    return canvas


def close_up(pixels: NDArray, xyxy: list[float]) -> NDArray:
    return magnified(pixels, np.array(xyxy), {_FINDING: np.array([xyxy])}, side=220)
