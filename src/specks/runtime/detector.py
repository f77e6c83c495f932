"""The one path from a frame to boxes."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from specks import boxes, images
from specks.detections import Detections
from specks.files import StrPath
from specks.runtime import tiles
from specks.runtime.card import ModelCard, read_card
from specks.runtime.decode import VOTER_SHARE, decode, merge
from specks.runtime.prepare import prepare
from specks.runtime.session import Session, read_model
from specks.sources.frame import Frame
from specks.sources.reader import read_image
from specks.threads import keep_freed_memory

Network = Callable[[NDArray], Sequence[NDArray]]

_LEAST_CONFIDENCE = 1e-3
_PIXELS_AT_ONCE = 500_000


class Detector:
    """Finds objects in frames of any size. One detector may serve several threads."""

    def __init__(self, card: ModelCard, network: Network) -> None:
        self.card, self.network = card, network
        self._thresholds = np.array(card.thresholds, np.float32)
        keep_freed_memory()

    @classmethod
    def load(cls, model: StrPath, *, device: str = "cpu", threads: int | None = None) -> Self:
        """Open a `model.onnx`, or the one in a run folder. `device` is cpu, cuda or cuda:N."""
        return cls.of(*read_model(model), device=device, threads=threads)

    @classmethod
    def of(cls, content: bytes, name: object, **options: Any) -> Self:
        """From a model file's bytes, with the options of `load`. Errors blame `name`."""
        session = Session(content, name, **options)
        return cls(read_card(session.metadata, name), session)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.card.class_names

    def __call__(
        self,
        frame: StrPath | NDArray | Frame,
        *,
        min_confidence: float | None = None,
        bits: int | None = None,
    ) -> Detections:
        """Detect in an image file, a Frame, or an H×W or H×W×3 (RGB) array of uint8 or uint16.

        `min_confidence` replaces the model's own thresholds. `bits` says how many bits a uint16
        frame uses, where that differs from the model's training frames.
        """
        if isinstance(frame, np.ndarray):
            frame = Frame(images.checked(frame, "the frame"), "the frame")
        elif not isinstance(frame, Frame):
            frame = read_image(frame)
        if bits is not None and not 8 <= bits <= 16:
            raise ValueError(f"bits must be 8 to 16, got {bits}")
        prepared = self.prepare(frame, bits, padded=True)
        return self.find(prepared, frame.width, frame.height, min_confidence)

    def prepare(self, frame: Frame, bits: int | None = None, *, padded: bool = False) -> NDArray:
        """At the model's scale and depth. `padded` allows padding, for a frame only `find` gets."""
        card, tiling = self.card, self.card.tiling if padded else None
        return prepare(frame, card.preparation, usual=card.appearance, bits=bits, tiling=tiling)

    def find(
        self, prepared: NDArray, width: int, height: int, min_confidence: float | None = None
    ) -> Detections:
        """Detect in a prepared frame, whose original was `width` by `height`."""
        thresholds = self._thresholds
        if min_confidence is not None:
            if not 0 <= min_confidence <= 1:
                raise ValueError(f"min_confidence must be 0 to 1, got {min_confidence}")
            thresholds = np.full_like(thresholds, max(min_confidence, _LEAST_CONFIDENCE))
        # Every voter is let in, so that a box does not move with the threshold.
        floor = VOTER_SHARE * float(thresholds.min())
        xyxy, logit, class_id = self._candidates(prepared, math.log(floor / (1 - floor)))
        xyxy = boxes.clip(xyxy / self.card.preparation.scale_for(width, height), width, height)
        whole = (xyxy[:, 2] > xyxy[:, 0]) & (xyxy[:, 3] > xyxy[:, 1])
        confidence = 1 / (1 + np.exp(-logit[whole]))
        xyxy, confidence, class_id = merge(
            xyxy[whole], confidence, class_id[whole], self.card.nms_iou
        )
        sure = confidence >= thresholds[class_id]
        return Detections(xyxy[sure], confidence[sure], class_id[sure], self.class_names)

    def _candidates(self, prepared: NDArray, min_logit: float) -> list[NDArray]:
        tiling = self.card.tiling
        places = tiles.layout(prepared.shape[1], prepared.shape[0], tiling)
        x, y = places[0]
        at_once = max(_PIXELS_AT_ONCE // (x.stop * y.stop), 1)
        found = []
        for start in range(0, len(places), at_once):
            batch = places[start : start + at_once]
            cuts = [tiles.cut(prepared, x, y, tiling.fill) for x, y in batch]
            outputs = self.network(np.stack(cuts) if len(cuts) > 1 else cuts[0][None])
            for stride, maps in zip(tiling.strides, outputs, strict=True):
                found += [
                    decode(maps[i], stride, x, y, min_logit) for i, (x, y) in enumerate(batch)
                ]
        return [np.concatenate(column) for column in zip(*found, strict=True)]
