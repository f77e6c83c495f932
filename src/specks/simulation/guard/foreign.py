"""Foreign objects on a bag, at their true size."""

import cv2
import numpy as np
from numpy.typing import NDArray

from specks.simulation.guard import bags

CLASS_NAMES = ("filing", "wire", "staple", "insect")
FILING, WIRE, STAPLE, INSECT = range(4)
SIZE = 3840, 2748
_FINE = 4  # shapes are drawn this much larger, for soft edges
Stroke = tuple[NDArray, float]  # a path and its width, in mm; a width of 0 fills the path


def _bent(length: float, bend: float, rng: np.random.Generator) -> NDArray:
    angles = rng.normal(rng.normal(0, bend), bend / 2, 6).cumsum()
    return np.r_[[[0, 0]], (np.c_[np.cos(angles), np.sin(angles)] * length / 6).cumsum(0)]


def _insect(rng: np.random.Generator) -> list[Stroke]:
    """Draws a young cockroach: a body of 8 to 13 mm, six legs and two feelers."""
    length = rng.uniform(8, 13)
    body = [
        (np.array([[x - 0.02, 0], [x, 0]]), width)
        for x, width in ((-0.3, 0.36), (-0.14, 0.43), (0.02, 0.42), (0.2, 0.34), (0.4, 0.18))
    ]
    limbs = [
        (
            np.array([[x, 0], [x + 0.1 * lean, 0.3 * side], [x + 0.3 * lean, 0.42 * side]])
            + rng.normal(0, 0.025, (3, 2)),
            width,
        )
        for x, lean, width in (
            (-0.15, -1.1, 0.035),
            (0.02, -0.3, 0.035),
            (0.18, 0.6, 0.035),
            (0.42, 1, 0.018),
        )
        for side in (-1, 1)
    ]
    return [(path * length, width * length) for path, width in (*limbs, *body)]


def _strokes(class_id: int, rng: np.random.Generator) -> list[Stroke]:
    if class_id == FILING:
        path = _bent(rng.uniform(1.4, 1.8), 0.15, rng)
        return [(path[start : start + 3], rng.uniform(0.35, 0.65)) for start in (0, 2, 4)]
    if class_id == WIRE:
        return [(_bent(rng.uniform(6.3, 7.3), 0.1, rng), rng.uniform(0.35, 0.55))]
    if class_id == STAPLE:
        splay = rng.uniform(-4, 1, 2)
        return [
            (
                np.array(
                    [[-splay[0], 6 + splay[0]], [0, 0], [12, 0], [12 + splay[1], 6 + splay[1]]]
                ),
                0.5,
            )
        ]
    return _insect(rng)


def mask_of(strokes: list[Stroke], rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Returns the object's coverage at a random angle, and its box within that mask."""
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), bags.PX_PER_MM * _FINE)[:, :2]
    paths = [path @ turn.T for path, _ in strokes]
    margin = _FINE * (5 + bags.PX_PER_MM * max(width for _, width in strokes) / 2)
    low = np.concatenate(paths).min(0) - margin - rng.random(2) * _FINE
    width, height = ((np.concatenate(paths).max(0) + margin - low) // _FINE).astype(int) + 1
    fine = np.zeros((height * _FINE, width * _FINE), np.uint8)
    for path, (_, across) in zip(paths, strokes, strict=True):
        points = [(path - low).astype(np.int32)]
        if across:
            cv2.polylines(fine, points, False, 255, round(across * bags.PX_PER_MM * _FINE))
        else:
            cv2.fillPoly(fine, points, 255)
    x, y, box_width, box_height = cv2.boundingRect(fine)
    coverage = cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA) / np.float32(255)
    return coverage, np.array([x, y, x + box_width, y + box_height]) / _FINE


def _colours(coverage: NDArray, class_id: int, rng: np.random.Generator) -> NDArray:
    if class_id == INSECT:
        colour = rng.uniform(0.6, 1.2) * np.array([105, 62, 32])
    else:
        colour = rng.uniform(*((115, 175) if class_id == STAPLE else (35, 105))) * rng.uniform(
            (1, 0.92, 0.85), 1.05
        )
    patches = cv2.resize(rng.random(np.array(coverage.shape) // 5 + 2), coverage.shape[::-1])
    glint = (patches - 0.55).clip(0) * rng.uniform(0, 130 if class_id == INSECT else 330)
    return colour + glint[..., None]


def lay(part: NDArray, coverage: NDArray, colours: NDArray) -> None:
    """Draws an object and its shadow onto a part of the bag."""
    shadow = cv2.GaussianBlur(np.pad(coverage, ((2, 0), (1, 0)))[:-2, :-1], (0, 0), 1.2)[..., None]
    share = coverage[..., None]
    part[:] = (part * (1 - 0.4 * shadow) * (1 - share) + colours * share).clip(0, 255)


def scene(
    class_ids: list[int], rng: np.random.Generator, size: tuple[int, int] = SIZE
) -> tuple[NDArray, NDArray, NDArray]:
    """Returns the pixels, boxes and classes of a bag with these objects, half of them on print."""
    picture = bags.surface(size, rng)
    rows: list[NDArray] = []
    for class_id in class_ids:
        coverage, xyxy = mask_of(_strokes(class_id, rng), rng)
        extent = np.array(coverage.shape[::-1])
        corners = rng.integers(0, size - extent, (200, 2))
        for earlier in rows:
            corners = corners[((corners > earlier[2:]) | (corners + extent < earlier[:2])).any(1)]
        centres = corners + extent // 2
        is_printed = picture[centres[:, 1], centres[:, 0]].min(1) < 110
        x, y = corners[is_printed.argmax() if rng.random() < 0.5 else 0]
        part = picture[y : y + extent[1], x : x + extent[0]]
        lay(part, coverage, _colours(coverage, class_id, rng))
        rows.append(xyxy + (x, y) * 2)
    return bags.photographed(picture, rng), np.reshape(rows, (-1, 4)), np.array(class_ids, int)
