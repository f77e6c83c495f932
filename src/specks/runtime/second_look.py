"""The second look: a classifier that lowers the confidence of the detector's false alarms.

It sees a crop around each candidate, cut from the frame at full resolution. It never raises a
confidence, so a candidate that it has no time for is still at least as likely to stop the line.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import boxes, images
from specks.detections import Detections
from specks.runtime.card import ModelCard, SecondLookSettings
from specks.sources.depth import white_of
from specks.sources.frame import Frame

_TURNS = 0, 2, 1, 3  # in quarters, the most different first


def _cut(pixels: NDArray, centre: NDArray, window_px: float, side: int) -> NDArray:
    """Returns a square of the frame, `side` wide. Past the frame's edge, the edge is repeated."""
    # Skipping pixels bounds the cost of a large window, and leaves enough to average over.
    skip = max(int(window_px / side / 2), 1)
    count = len(range(0, round(window_px), skip))
    sampling = np.c_[skip * np.eye(2), np.round(centre - window_px / 2) + skip // 2]
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    window = cv2.warpAffine(pixels, sampling, (count, count), None, flags, cv2.BORDER_REPLICATE)
    method = cv2.INTER_AREA if count > 1.5 * side else cv2.INTER_LINEAR
    return cv2.resize(window, (side, side), interpolation=method)


def crops_around(
    frame: Frame,
    xyxy: NDArray,
    card: ModelCard,
    settings: SecondLookSettings,
    *,
    bits: int | None = None,
    margin: int = 0,
) -> NDArray:
    """Returns (n, side, side, channels) shares of white, with `margin` more on every side."""
    how, side = card.preparation, settings.side + 2 * margin
    windows = np.maximum(boxes.sides(xyxy).max(1) * settings.context, settings.least_window_px)
    crops = np.empty((len(xyxy), side, side, how.channels), np.float32)
    pixels = np.ascontiguousarray(frame.pixels)  # OpenCV would copy it for every crop.
    for crop, centre, window in zip(crops, boxes.centres(xyxy), windows.tolist(), strict=True):
        cut = _cut(pixels, centre, window * side / settings.side, side)
        crop[:] = images.with_channels(cut, how.channels).reshape(crop.shape)
    crops /= white_of(frame, how.white, card.appearance.darkest, bits)
    return np.minimum(crops, 1, out=crops)


class SecondLook:
    """`network` maps crops to the log-odds that each shows an object."""

    def __init__(
        self,
        settings: SecondLookSettings,
        network: Callable[[NDArray], Sequence[NDArray]],
        card: ModelCard,
    ) -> None:
        self.settings, self._network, self._card = settings, network, card
        self._is_judged = np.isin(card.class_names, settings.classes)

    def rescore(self, frame: Frame, found: Detections, bits: int | None = None) -> Detections:
        """Multiplies each confidence by the chance that the finding is real, and sorts again.

        In a crowded frame, each candidate is seen in fewer turns, and the faintest are not seen.
        """
        most = self.settings.most_crops
        is_judged = self._is_judged[found.class_id]
        rows = np.flatnonzero(is_judged & (found.confidence >= self.settings.min_confidence))[:most]
        if not len(rows):
            return found
        crops = crops_around(frame, found.xyxy[rows], self._card, self.settings, bits=bits)
        views = np.concatenate([np.rot90(crops, k, (1, 2)) for k in _TURNS[: most // len(rows)]])
        log_odds = self._network(views)[0].reshape(-1, len(rows)).mean(0)
        confidence = found.confidence.copy()
        # An output that is not a number must not clear a candidate.
        confidence[rows] *= np.exp(-np.logaddexp(0, -np.nan_to_num(log_odds, nan=np.inf)))
        return replace(found, confidence=confidence)[np.argsort(-confidence, kind="stable")]
