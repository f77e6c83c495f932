"""From a trained model to the model file: precision and thresholds, picked on held-out frames."""

from pathlib import Path

from specks.datasets.dataset import spread_over
from specks.detections import Detections
from specks.evaluation.matching import Matches
from specks.evaluation.precision import AveragePrecision
from specks.evaluation.scores import Evaluation
from specks.evaluation.stops import Stops
from specks.evaluation.thresholds import pick_thresholds
from specks.files import write_atomically
from specks.runtime.detector import Detector
from specks.runtime.session import Session
from specks.training.export.onnx_graph import export, with_card
from specks.training.export.quantization import CALIBRATION_FRAMES, calibration_tiles, quantized
from specks.training.model import Model
from specks.training.pool import FramePool
from specks.training.validation import Validation

MOST_LOST = {"map50": 0.01, "map50_95": 0.015}  # about what another seed moves them by
_LEARNED_MAP50 = 0.5  # a model that finds little has nothing to lose, and proves nothing


class Release:
    """The exported model, in INT8 if that is allowed and finds about as much as float."""

    def __init__(self, model: Model, pool: FramePool, validation: Validation) -> None:
        self._card, self._samples = model.card(), validation.samples
        graph, session = export(model, validation.frame(validation.watched[0]))
        graphs, sessions = [graph], [session]
        if model.plan.int8:
            rows = spread_over(sorted(pool.frames), CALIBRATION_FRAMES)
            frames = ((pool.samples[row], pool.frames[row]) for row in rows)
            graphs.append(quantized(graph, calibration_tiles(frames, self._card)))
            sessions.append(Session(graphs[1], "the INT8 graph"))
        findings = validation.find([Detector(self._card, own) for own in sessions], self._samples)
        self.is_int8 = model.plan.int8 and self._loses_little(*findings)
        self._graph, self._findings = graphs[self.is_int8], findings[self.is_int8]

    def _loses_little(self, *findings: list[Detections]) -> bool:
        before, after = (AveragePrecision.of(self._samples, own).means() for own in findings)
        return (before["map50"] or 0) > _LEARNED_MAP50 and all(
            (before[name] or 0) - (after[name] or 0) <= most for name, most in MOST_LOST.items()
        )

    def write(
        self, path: Path, trained: list[bool], seen: dict[str, tuple[str, ...]]
    ) -> Evaluation:
        """`trained` says which classes had boxes to learn from. The others are never reported."""
        samples, findings = self._samples, self._findings
        picked = pick_thresholds(Matches.of(samples, findings), len(trained))
        thresholds = tuple(
            level if known else 1.0 for level, known in zip(picked, trained, strict=True)
        )
        stop_threshold = Stops.of(samples, findings).threshold()
        picks = {"thresholds": thresholds, "stop_threshold": stop_threshold}
        write_atomically(path, with_card(self._graph, self._card.model_copy(update=picks | seen)))
        rows = frozenset(range(len(samples)))
        return Evaluation(
            samples, findings, thresholds, "val", tuned_on=rows, stop_threshold=stop_threshold
        )
