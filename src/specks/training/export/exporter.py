"""From a trained model to the graph of the model file, in the precision that validation allows."""

from specks.datasets.dataset import spread_over
from specks.detections import Detections
from specks.evaluation.precision import AveragePrecision
from specks.runtime.detector import Detector
from specks.runtime.session import Session
from specks.training.data.pool import FramePool
from specks.training.engine.validation import Validation
from specks.training.export.onnx_graph import export
from specks.training.export.quantization import CALIBRATION_FRAMES, calibration_tiles, quantized
from specks.training.model import Model

MOST_LOST = {"map50": 0.01, "map50_95": 0.015}  # about what another seed moves them by
_LEARNED_MAP50 = 0.5  # a model that finds little has nothing to lose, and proves nothing


class ModelExporter:
    """Exports a model, in INT8 if that is allowed and finds about as much as float."""

    def __init__(
        self, model: Model, pool: FramePool, validation: Validation, *, int8: bool
    ) -> None:
        card, self._samples = model.card(), validation.samples
        graph, session = export(model, validation.frame(validation.watched[0]))
        graphs, sessions = [graph], [session]
        if int8:
            rows = spread_over(sorted(pool.frames), CALIBRATION_FRAMES)
            frames = ((pool.samples[row], pool.frames[row]) for row in rows)
            graphs.append(quantized(graph, calibration_tiles(frames, card)))
            sessions.append(Session(graphs[1], "the INT8 graph"))
        findings = validation.find([Detector(card, own) for own in sessions], self._samples)
        self.is_int8 = int8 and self._loses_little(*findings)
        self.graph, self.findings = graphs[self.is_int8], findings[self.is_int8]

    def _loses_little(self, *findings: list[Detections]) -> bool:
        boxes = [AveragePrecision.of(self._samples, own).means() for own in findings]
        masks = (AveragePrecision.of_masks(self._samples, own) for own in findings)
        outlines = [own.means() for own in masks if own] or boxes
        return (boxes[0]["map50"] or 0) > _LEARNED_MAP50 and all(
            (before[name] or 0) - (after[name] or 0) <= most
            for before, after in (boxes, outlines)
            for name, most in MOST_LOST.items()
        )
