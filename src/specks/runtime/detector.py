"""The one path from a frame to boxes."""

import base64
import math
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from specks import boxes, images
from specks.detections import Detections
from specks.errors import SpecksError, wrap_file_errors
from specks.files import StrPath
from specks.runtime import tiles
from specks.runtime.card import METADATA_KEY, ModelCard, read_card
from specks.runtime.decode import VOTER_SHARE, decode, merge, outlines_of, scaled
from specks.runtime.inspection import Inspection, view_fault
from specks.runtime.palette import bins_of
from specks.runtime.patch_memory import PatchMemory
from specks.runtime.prepare import prepare
from specks.runtime.regions import regions_in
from specks.runtime.second_look import SecondLook
from specks.runtime.session import Session, read_model
from specks.runtime.unknown import Candidates, combined
from specks.sources.frame import Frame
from specks.sources.reader import ImageLike, as_frame
from specks.threads import keep_freed_memory

Network = Callable[[NDArray], Sequence[NDArray]]

PARTS = SECOND_LOOK, PATCH_MEMORY = "second_look", "patch_memory"
FAINT = 0.02  # A fainter candidate has no say in a frame's score.
_LEAST_CONFIDENCE = 1e-3
_CONTEXT_PX = 96  # With this margin, an object on a region's edge is seen whole.
_PIXELS_AT_ONCE = 500_000
_NUMBERS = float, int, np.floating, np.integer


def part_graphs(metadata: Mapping[str, str], card: ModelCard, name: object) -> dict[str, bytes]:
    """Returns the graphs that a model file holds beside its main one."""
    with wrap_file_errors(name, "has a damaged part", KeyError, ValueError):
        return {
            part: base64.b64decode(metadata[f"{METADATA_KEY}.{part}"])
            for part in PARTS
            if getattr(card, part)
        }


def _require_share(name: str, value: object) -> None:
    if not (value is None or (isinstance(value, _NUMBERS) and 0 <= value <= 1)):
        raise SpecksError(f"{name} must be from 0 to 1, not {value!r}")


def _require_bits(bits: object) -> None:
    if bits is not None and not (isinstance(bits, int | np.integer) and 8 <= bits <= 16):
        raise SpecksError(f"bits must be a whole number from 8 to 16, not {bits!r}")


class Detector:
    """Finds objects in frames of any size. One detector may serve several threads."""

    def __init__(
        self, card: ModelCard, network: Network, parts: Mapping[str, Network] | None = None
    ) -> None:
        self.card, self.network, self.parts = card, network, dict(parts or {})
        look, memory = card.second_look, card.patch_memory
        self._second_look = look and SecondLook(look, self.parts[SECOND_LOOK], card)
        self._memory = memory and PatchMemory(memory, self.parts[PATCH_MEMORY])
        self._palette = card.palette.table() if card.palette else None
        self._thresholds = np.array(card.thresholds, np.float32)
        self._is_outlined = np.isin(card.class_names, card.outlined)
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
        card = read_card(session.metadata, name)
        graphs = part_graphs(session.metadata, card, name).items()
        parts = {part: Session(own, name, **options) for part, own in graphs}
        with wrap_file_errors(name, "has a damaged part", ValueError, zlib.error):
            return cls(card, session, parts)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.card.class_names

    @overload
    def __call__(
        self,
        frame: list[Any] | tuple[ImageLike, ...],
        *,
        min_confidence: float | None = None,
        bits: int | None = None,
    ) -> list[Detections]: ...

    @overload
    def __call__(
        self, frame: ImageLike, *, min_confidence: float | None = None, bits: int | None = None
    ) -> Detections: ...

    def __call__(
        self, frame: Any, *, min_confidence: float | None = None, bits: int | None = None
    ) -> Detections | list[Detections]:
        """Detect in one frame, or in each of a list of frames.

        A frame is a path, an image file's bytes, a PIL image, a Frame, or an H×W or H×W×3 (RGB)
        array of uint8 or uint16. `min_confidence` replaces the model's own thresholds. `bits` says
        how many bits a uint16 frame uses.
        """
        _require_bits(bits)
        _require_share("min_confidence", min_confidence)
        if isinstance(frame, (list, tuple)):
            return [
                self(as_frame(one, f"frame {index}"), min_confidence=min_confidence, bits=bits)
                for index, one in enumerate(frame)
            ]
        frame, how = as_frame(frame), self.card.preparation
        if self.parts or self.card.unknown:
            least = min(FAINT, min_confidence if min_confidence is not None else 1)
            candidates = self.search(frame, self.prepare(frame, bits), least, bits)
            return self.reported(combined(candidates, self.card), min_confidence)
        width, height, pixels = frame.width, frame.height, frame.pixels
        if pixels.itemsize == 1 and how.white == 255 and (how.channels == 1 or pixels.ndim == 3):
            # No value changes after the resize, so the padding can be there already.
            pixels = images.with_channels(pixels, how.channels)
            prepared = tiles.rescaled(pixels, how.scale_for(width, height), self.card.tiling)
        else:
            prepared = self.prepare(frame, bits)
        return self.find(prepared, width, height, min_confidence)

    def inspect(
        self,
        frame: ImageLike,
        *,
        threshold: float | None = None,
        bits: int | None = None,
        region: Sequence[int] | None = None,
        size: tuple[int, int] | None = None,
        least: float = FAINT,
    ) -> Inspection:
        """Judge a frame as a station does: check its view, and search it.

        `threshold` replaces the model's own. Only `region`, as x1, y1, x2, y2, is inspected. The
        frame must have `size`, or else a size seen in training. Candidates go down to `least`.
        """
        _require_bits(bits)
        _require_share("threshold", threshold)
        if region is not None and np.shape(region) != (4,):
            raise SpecksError(f"region must be x1, y1, x2, y2, not {region!r}")
        frame, threshold = as_frame(frame), threshold or self.card.stop_threshold
        own_size, prepared = (frame.width, frame.height), self.prepare(frame, bits)
        box = None if region is None else boxes.clip(np.array(region, int), *own_size)
        if box is not None and (boxes.sides(box) <= 0).any():
            raise SpecksError("the region lies outside the {}×{} frame".format(*own_size))
        fault = view_fault(self.card, prepared, own_size, box, size)
        found = combined(self.search(frame, prepared, min(least, threshold), bits, box), self.card)
        return Inspection(found, threshold, fault)

    def search(
        self,
        frame: Frame,
        prepared: NDArray,
        least: float,
        bits: int | None = None,
        region: NDArray | None = None,
    ) -> Candidates:
        """Runs every part of the model on a frame, or on a `region` within it."""
        how, size = self.card.preparation, (frame.width, frame.height)
        if region is None or how.long_side:  # Cutting would change such a model's scale.
            found = self.find(prepared, *size, least)
        else:
            window = boxes.clip(region + _CONTEXT_PX * np.array([-1, -1, 1, 1]), *size)
            left, top, right, bottom = window.tolist()
            part = replace(frame, pixels=frame.pixels[top:bottom, left:right])
            found = self.find(self.prepare(part, bits), part.width, part.height, least)
            found = found.moved(left, top)
        if region is not None:
            found = found[boxes.intersection(found.xyxy, region) > 0]
        if self._second_look:
            found = self._second_look.rescore(frame, found, bits)
        regions = colours = None
        if self._memory:
            regions = self._memory.find(prepared, how.white, *size, region)
        if self._palette is not None:
            colours = regions_in(self._palette.take(bins_of(prepared, how.white)), *size, region)
        return Candidates(found, regions, colours)

    def reported(self, candidates: Detections, min_confidence: float | None = None) -> Detections:
        """The candidates that reach their class's threshold, or else `min_confidence`."""
        return candidates[
            candidates.confidence >= self._levels(min_confidence)[candidates.class_id]
        ]

    def _levels(self, min_confidence: float | None) -> NDArray:
        if min_confidence is None:
            return self._thresholds
        return np.full_like(self._thresholds, max(min_confidence, _LEAST_CONFIDENCE))

    def prepare(self, frame: Frame, bits: int | None = None) -> NDArray:
        """The frame at the model's scale and depth."""
        return prepare(frame, self.card.preparation, usual=self.card.appearance, bits=bits)

    def find(
        self, prepared: NDArray, width: int, height: int, min_confidence: float | None = None
    ) -> Detections:
        """Runs the main network alone on a prepared frame, whose original was this large."""
        thresholds = self._levels(min_confidence)
        # Every voter is let in, so that a box does not move with the threshold.
        floor = VOTER_SHARE * float(thresholds.min())
        geometry, logit, class_id = self._candidates(prepared, math.log(floor / (1 - floor)))
        scaled(geometry, 1 / self.card.preparation.scale_for(width, height))
        geometry[:, :4] = xyxy = boxes.clip(geometry[:, :4], width, height)
        whole = (xyxy[:, 2] > xyxy[:, 0]) & (xyxy[:, 3] > xyxy[:, 1])
        confidence = 1 / (1 + np.exp(-logit[whole]))
        geometry, confidence, class_id = merge(
            geometry[whole], confidence, class_id[whole], self.card.nms_iou, self._is_outlined
        )
        sure = confidence >= thresholds[class_id]
        geometry, class_id, outlines = geometry[sure], class_id[sure], None
        if self.card.outlined:
            outlines = outlines_of(geometry, self._is_outlined[class_id], width, height)
        xyxy = np.ascontiguousarray(geometry[:, :4])
        return Detections(xyxy, confidence[sure], class_id, self.class_names, outlines)

    def _candidates(self, prepared: NDArray, min_logit: float) -> Sequence[NDArray]:
        levels = enumerate(images.pyramid(prepared, self.card.tiling.pyramid_levels))
        found = [own for level, pixels in levels for own in self._decoded(pixels, level, min_logit)]
        return found[0] if len(found) == 1 else [*map(np.concatenate, zip(*found, strict=True))]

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
                    geometry, *rest = decode(own, len(self.class_names), stride, x, y, min_logit)
                    yield scaled(geometry, 2**level), *rest
