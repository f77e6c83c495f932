"""The one path from a frame to boxes."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from specks import boxes, images
from specks.detections import Detections
from specks.errors import SpecksError
from specks.files import StrPath
from specks.runtime import tiles
from specks.runtime.card import ModelCard, read_card
from specks.runtime.decode import VOTER_SHARE, decode, merge
from specks.runtime.prepare import prepare
from specks.runtime.session import Session, read_model
from specks.sources.frame import Frame
from specks.sources.reader import ImageLike, as_frame
from specks.threads import keep_freed_memory

Network = Callable[[NDArray], Sequence[NDArray]]

_LEAST_CONFIDENCE = 1e-3
_PIXELS_AT_ONCE = 500_000
_NUMBERS = float, int, np.floating, np.integer


class Detector:
    """Finds objects in frames of any size. One detector may serve several threads."""

    def __init__(self, card: ModelCard, network: Network) -> None:
        self.card, self.network = card, network
        self._thresholds = np.array(card.thresholds, np.float32)
        keep_freed_memory()

    @classmethod
    def load(cls, model: StrPath, *, device: str = "cpu", threads: int | None = None) -> Self:
        """Open a `model.onnx`, or the one in a run folder. `device` is cpu, cuda or cuda:N."""
        if not isinstance(model, str | os.PathLike):
            raise SpecksError(f"the model must be a path, not {type(model).__name__}")
        return cls.of(*read_model(model), device=device, threads=threads)

    @classmethod
    def of(cls, content: bytes, name: object, **options: Any) -> Self:
        """From a model file's bytes, with the options of `load`. Errors blame `name`."""
        session = Session(content, name, **options)
        return cls(read_card(session.metadata, name), session)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.card.class_names

    @overload
    def __call__(
        self, frame: ImageLike, *, min_confidence: float | None = None, bits: int | None = None
    ) -> Detections: ...

    @overload
    def __call__(
        self,
        frame: list[Any] | tuple[ImageLike, ...],
        *,
        min_confidence: float | None = None,
        bits: int | None = None,
    ) -> list[Detections]: ...

    def __call__(
        self, frame: Any, *, min_confidence: float | None = None, bits: int | None = None
    ) -> Detections | list[Detections]:
        """Detect in one frame, or in each of a list of frames.

        A frame is a path, an image file's bytes, a PIL image, a Frame, or an H×W or H×W×3 (RGB)
        array of uint8 or uint16. `min_confidence` replaces the model's own thresholds. `bits` says
        how many bits a uint16 frame uses.
        """
        if bits is not None and not (isinstance(bits, int | np.integer) and 8 <= bits <= 16):
            raise SpecksError(f"bits must be a whole number from 8 to 16, not {bits!r}")
        if isinstance(frame, (list, tuple)):
            return [
                self(as_frame(one, f"frame {index}"), min_confidence=min_confidence, bits=bits)
                for index, one in enumerate(frame)
            ]
        frame, how = as_frame(frame), self.card.preparation
        width, height, pixels = frame.width, frame.height, frame.pixels
        if pixels.itemsize == 1 and how.white == 255 and (how.channels == 1 or pixels.ndim == 3):
            # No value changes after the resize, so the padding can be there already.
            pixels = images.with_channels(pixels, how.channels)
            prepared = tiles.rescaled(pixels, how.scale_for(width, height), self.card.tiling)
        else:
            prepared = self.prepare(frame, bits)
        return self.find(prepared, width, height, min_confidence)

    def prepare(self, frame: Frame, bits: int | None = None) -> NDArray:
        """The frame at the model's scale and depth."""
        return prepare(frame, self.card.preparation, usual=self.card.appearance, bits=bits)

    def find(
        self, prepared: NDArray, width: int, height: int, min_confidence: float | None = None
    ) -> Detections:
        """Detect in a prepared frame, whose original was `width` by `height`."""
        thresholds = self._thresholds
        if min_confidence is not None:
            if not (isinstance(min_confidence, _NUMBERS) and 0 <= min_confidence <= 1):
                raise SpecksError(f"min_confidence must be from 0 to 1, not {min_confidence!r}")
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
        levels = enumerate(images.pyramid(prepared, self.card.tiling.pyramid_levels))
        found = [own for level, pixels in levels for own in self._decoded(pixels, level, min_logit)]
        return [np.concatenate(column) for column in zip(*found, strict=True)]

    def _decoded(self, pixels: NDArray, level: int, min_logit: float) -> Iterator[tuple]:
        """Yields each tile's and each head's candidates, in pixels of the prepared frame."""
        tiling, heads = self.card.tiling, len(self.card.tiling.strides)
        places = tiles.layout(pixels.shape[1], pixels.shape[0], tiling)
        x, y = places[0]
        at_once = max(_PIXELS_AT_ONCE // (x.stop * y.stop), 1)
        for start in range(0, len(places), at_once):
            batch = places[start : start + at_once]
            cuts = [tiles.cut(pixels, x, y, tiling.fill) for x, y in batch]
            outputs = self.network(np.stack(cuts) if len(cuts) > 1 else cuts[0][None])
            for stride, maps in zip(tiling.strides, outputs[level * heads :], strict=False):
                for own, (x, y) in zip(maps, batch, strict=True):
                    xyxy, logit, class_id = decode(own, stride, x, y, min_logit)
                    yield xyxy * 2**level, logit, class_id
