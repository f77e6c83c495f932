"""Finds circles of unknown size: discs or rims, bright or dark, apart or packed."""

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.measurement.rings import likely_circles

_RADII = 10 * 2 ** (np.arange(-2, 4) / 4)  # Each coarser level adds the last four, doubled.
_MOST_PIXELS = 1_500_000
_ANGLES = np.arange(24) * 2 * np.pi / 24
_RAYS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)], np.float32)
_WAVES = np.c_[np.ones(len(_ANGLES)), _RAYS.T, np.cos(2 * _ANGLES), np.sin(2 * _ANGLES)]
_WAVE_PAIRS = (_WAVES[:, :, None] * _WAVES[:, None]).reshape(len(_ANGLES), -1)
_STIFFNESS = np.diag([0.01, 0.01, 0.01, 1, 1])  # a squeezed droplet is a little oval
_SIDES = np.array([1, -1], np.float32)[:, None, None]
_STEPS = np.arange(-4, 5, dtype=np.float32)
_SURE, _LIKELY = 0.78, 0.55  # A circle with only likely support counts among sure ones of its size.
_LEAST_SHARE = 0.45  # of the usual radius; smaller circles are satellites, cells or dust
_LEAST_STEEPNESS = 1.65, 3.2  # in heights per radius; blur softens small circles more than large
_AT_ONCE = 1000  # OpenCV samples under 32,767 rows at a time


def _along_rays(picture: NDArray, centres: NDArray, distances: NDArray) -> NDArray:
    """Samples along rays into shape (circles, rays, distances). Outside the picture is NaN."""
    shape = len(centres), len(_ANGLES), distances.shape[1]
    reach, start = np.tile(distances.astype("f4"), shape[1]), centres.astype("f4")
    x, y = (start[:, [axis]] + _RAYS[axis].repeat(shape[2]) * reach for axis in (0, 1))
    samples = [
        cv2.remap(picture, x[at : at + _AT_ONCE], y[at : at + _AT_ONCE], 1, borderValue=np.nan)
        for at in range(0, len(x), _AT_ONCE)
    ]
    return np.concatenate(samples).reshape(shape)


def _summit(before: NDArray, at: NDArray, after: NDArray) -> NDArray:
    """Returns a peak's offset from its sample, by a parabola through the three values."""
    return ((after - before) / 2 / np.maximum(2 * at - before - after, 1e-9)).clip(-1, 1)


def _fitted(dx: NDArray, dy: NDArray, circles: NDArray, reach: float) -> NDArray:
    """Moves the circles onto the nearest edge, and returns rows of x, y, radius and support.
    Support is the share of rays that meet the edge squarely, on the better side of a rim."""
    spacing = np.maximum(circles[:, 2:3] * reach / 4, 0.5)
    distances = circles[:, 2:3] + _STEPS * spacing
    gx, gy = (_along_rays(gradient, circles, distances) for gradient in (dx, dy))
    outward = gx * _RAYS[0, :, None] + gy * _RAYS[1, :, None]
    seen = (~np.isnan(outward[..., len(_STEPS) // 2 + 1])).sum(1)
    cv2.patchNaNs(outward.reshape(len(circles), -1), 0)
    favoured = outward * (1 - (_STEPS / 6) ** 2)
    best = np.array([favoured.argmax(2), favoured.argmin(2)])  # (sides, circles, rays)
    is_edge = (best > 0) & (best < len(_STEPS) - 1)
    best = best.clip(1, len(_STEPS) - 2)
    flat = best + np.arange(0, outward.size, len(_STEPS)).reshape(best.shape[1:])
    before, strength, after = (outward.take(flat + step) * _SIDES for step in (-1, 0, 1))
    offsets = (best + _STEPS[0] + _summit(before, strength, after)) * spacing
    is_edge &= strength > 0.9 * np.sqrt(gx.take(flat) ** 2 + gy.take(flat) ** 2)
    is_edge &= strength > 0.15 * strength.mean(2, keepdims=True)
    weights = is_edge.astype(float)
    for _ in range(2):
        normal = (weights @ _WAVE_PAIRS).reshape(2, -1, 5, 5) + _STIFFNESS
        terms = np.linalg.solve(normal, ((weights * offsets) @ _WAVES)[..., None])[..., 0]
        misses = abs(offsets - terms @ _WAVES.T) / (0.3 + 0.03 * circles[:, 2:3])
        weights = is_edge / (1 + misses**2)
    support = (is_edge & (misses < 1)).sum(2) / np.maximum(seen, 0.6 * len(_ANGLES))
    support *= np.hypot(terms[..., 3], terms[..., 4]) < 0.12 * circles[:, 2]
    better = support.argmax(0), np.arange(len(circles))
    return np.column_stack([circles[:, :3] + terms[better][:, [1, 2, 0]], support[better]])


def _room(circles: NDArray) -> NDArray:
    """Returns how far each circle can grow before it meets a neighbour that grows too."""
    first, second, _ = boxes.overlapping_pairs(bounding_boxes(circles * [1, 1, 1.7]), 1e-4)
    own, other = np.r_[first, second], np.r_[second, first]
    apart = np.hypot(*(circles[own, :2] - circles[other, :2]).T)
    room = 1.7 * circles[:, 2]
    # The neighbour is taken to be alike, since its fit may be to the other side of its rim.
    np.minimum.at(room, own, np.maximum(apart / 2, apart - 1.4 * circles[other, 2]))
    return room


def _smooth_profiles(
    levels: list[NDArray], circles: NDArray, distances: NDArray, least_radius: float
) -> NDArray:
    """Samples each profile in the coarsest level where the circle still has `least_radius`."""
    profiles = np.empty(distances.shape)
    level = np.log2(circles[:, 2] / least_radius).clip(0, len(levels) - 1).astype(int)
    for n in np.unique(level):
        rays = _along_rays(levels[n], circles[level == n] / 2**n, distances[level == n] / 2**n)
        profiles[level == n] = _median_over_rays(rays)
    return profiles


def _outer_radii(levels: list[NDArray], circles: NDArray) -> NDArray:
    """Returns the radii of the rims' outer sides: the last steep edge that goes most way round."""
    spacing = circles[:, 2:] / 32
    distances = circles[:, 2:] + np.arange(-5, 22) * spacing
    profiles = _smooth_profiles(levels, circles, distances, 40)
    slopes = np.nan_to_num(abs(profiles[:, 2:] - profiles[:, :-2]))
    middle = slopes[:, 1:-1]
    is_peak = (middle >= slopes[:, :-2]) & (middle > slopes[:, 2:])
    is_peak &= middle > 0.3 * slopes.max(1, keepdims=True)
    is_peak &= distances[:, 2:-2] < 1.05 * np.maximum(_room(circles), circles[:, 2])[:, None] + 0.5
    last = middle.shape[1] - is_peak[:, ::-1].argmax(1)
    around = np.take_along_axis(slopes, last[:, None] + [-1, 0, 1], 1)
    outer = distances[:, 1] + (last + _summit(*around.T)) * spacing[:, 0]
    return np.where(is_peak.any(1), outer, circles[:, 2])


def _median_over_rays(samples: NDArray) -> NDArray:
    """Does what `np.nanmedian` does over the rays, at a tenth of its cost."""
    middle = (~np.isnan(samples)).sum(1, keepdims=True) // 2
    return np.take_along_axis(np.sort(samples, 1), middle, 1)[:, 0]


def radial_profiles(grey: NDArray, circles: NDArray, shares: NDArray) -> NDArray:
    """Returns each circle's median grey level at these shares of its radius."""
    if not len(circles):
        return np.empty((0, len(shares)))
    return _median_over_rays(_along_rays(grey, circles[:, :2] - 0.5, circles[:, 2:] * shares))


def bounding_boxes(circles: NDArray) -> NDArray:
    return np.c_[circles[:, :2] - circles[:, 2:3], circles[:, :2] + circles[:, 2:3]]


def _distinct(circles: NDArray) -> NDArray:
    """Keeps the best of circles that overlap much. A circle inside another is dropped as its
    content, unless the outer one holds many: then that is a well or the field's edge."""
    circles = circles[np.argsort(-circles[:, 2], kind="stable")]
    support = circles[:, 3]
    large, small, _ = boxes.overlapping_pairs(bounding_boxes(circles), 1e-4)
    apart = np.hypot(*(circles[large, :2] - circles[small, :2]).T)
    clash = apart < circles[large, 2] + 0.3 * circles[small, 2]
    large, small, apart = large[clash], small[clash], apart[clash]
    inside = apart + 0.8 * circles[small, 2] < circles[large, 2]
    is_content = inside & (circles[small, 2] < 0.7 * circles[large, 2])
    kept = np.ones(len(circles), bool)
    rivals = np.c_[large, small][~is_content]
    rivals = np.where(np.diff(support[rivals]) > 0.05, rivals[:, ::-1], rivals)
    for winner, loser in rivals[np.argsort(-support[rivals[:, 0]], kind="stable")].tolist():
        kept[loser] &= not kept[winner]
    holds = is_content & kept[small]
    held = np.bincount(large[holds], minlength=len(circles))
    covered = np.bincount(large[holds], circles[small[holds], 2] ** 2, len(circles))
    kept &= (held < 7) | (covered < 0.15 * circles[:, 2] ** 2)
    kept[small[holds & kept[large]]] = False
    return circles[kept]


def _circles_in(picture: NDArray, radii: NDArray, known: NDArray) -> NDArray:
    """Returns rows of x, y, radius and support. It skips the middles of `known` circles."""
    dx, dy = cv2.Sobel(picture, -1, 1, 0), cv2.Sobel(picture, -1, 0, 1)
    circles = likely_circles(dx, dy, radii)
    taken = np.zeros(picture.shape, np.uint8)
    for x, y, radius in np.rint(known[known[:, 2] < 2 * radii[-1], :3]).astype(int).tolist():
        cv2.circle(taken, (x, y), radius // 2, 1, -1)
    circles = circles[taken[circles[:, 1].astype(int), circles[:, 0].astype(int)] == 0]
    if not len(circles):
        return np.empty((0, 4))
    circles = _fitted(dx, dy, circles, 0.3)
    if (unsure := (circles[:, 3] > 0.35) & (circles[:, 3] < 0.9)).any():
        circles[unsure] = _fitted(dx, dy, circles[unsure], 0.16)
    return circles[circles[:, 3] >= _LIKELY]


def _sharpened(finer: NDArray, circles: NDArray) -> NDArray:
    """Fits the circles again at twice the size, where a crystal no longer blurs into the rim."""
    again = _fitted(cv2.Sobel(finer, -1, 1, 0), cv2.Sobel(finer, -1, 0, 1), circles, 0.16)
    return np.where(again[:, 3:] > circles[:, 3:] - 0.1, again, circles) / [2, 2, 2, 1]


def _usual_radius(circles: NDArray) -> float:
    radii = np.sort(circles[:, 2])
    return radii[radii.cumsum().searchsorted(radii.sum() / 2)]


def _with_edges(levels: list[NDArray], circles: NDArray) -> NDArray:
    """Keeps the circles with a steep edge. Uneven light makes round hills too, but with no edge."""
    profiles = _smooth_profiles(levels, circles, circles[:, 2:] * np.arange(14) / 10, 16)
    heights = np.fmax.reduce(profiles, 1) - np.fmin.reduce(profiles, 1)
    steepness = np.nan_to_num(10 * np.fmax.reduce(abs(np.diff(profiles)), 1) / (heights + 1e-9))
    steepness /= np.interp(circles[:, 2], (20, 160), _LEAST_STEEPNESS)
    usual = np.median(steepness)
    return circles[(steepness > min(0.7 * usual, 1)) & (usual > 1)]


def find_circles(grey: NDArray) -> NDArray:
    """Returns rows of x, y and radius for a float32 picture. Pixel corners are at whole numbers.

    The least radius is 9 pixels. It doubles above 1.5 million pixels, and with each fourfold after.
    """
    levels = [grey]
    while min(levels[-1].shape) > 40:
        levels.append(cv2.pyrDown(levels[-1]))
    finest = min(sum(level.size > _MOST_PIXELS for level in levels), len(levels) - 1)
    found = sure = np.empty((0, 4))
    for level in range(len(levels) - 1, finest - 1, -1):
        if len(sure) >= 6 and _LEAST_SHARE * _usual_radius(sure) > _RADII[-1] * 2**level:
            break  # the finest pictures cost most, and could add nothing
        picture = levels[level] if level else cv2.GaussianBlur(grey, (3, 3), 0.7)
        more = _circles_in(picture, _RADII if level == finest else _RADII[1:], sure / 2**level)
        if len(more):
            more = _sharpened(levels[level - 1], more * [2, 2, 2, 1]) if level > finest else more
            found = np.concatenate([found, more * [2**level, 2**level, 2**level, 1]])
            sure = _distinct(found[found[:, 3] >= _SURE])
    if not len(sure):
        return sure[:, :3]
    alike = abs(np.log(found[:, 2] / _usual_radius(sure))) < 0.35
    likely = found[alike & (found[:, 3] < _SURE) & (len(sure) >= 3)]
    circles = _distinct(np.concatenate([sure, likely]))[:, :3]
    circles[:, 2] = _outer_radii(levels, circles)
    circles = circles[circles[:, 2] > _LEAST_SHARE * _usual_radius(circles)]
    return _with_edges(levels, circles) + np.array([0.5, 0.5, 0])
