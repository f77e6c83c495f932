"""A run's model in INT8, measured against the same weights in float."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from specks.datasets.dataset import Dataset, spread_over
from specks.errors import FileError
from specks.evaluation.evaluate import choose_split, score_detector
from specks.evaluation.scores import Evaluation
from specks.files import StrPath, fingerprint, write_atomically
from specks.runtime.detector import Detector, part_graphs
from specks.runtime.session import MODEL_FILE, Session, read_model
from specks.sources.reader import read_image
from specks.studies.latency import latency_ms
from specks.threads import map_ahead
from specks.training.export.exporter import MOST_LOST
from specks.training.export.onnx_graph import export, with_card
from specks.training.export.quantization import CALIBRATION_FRAMES, calibration_tiles, quantized
from specks.training.storage import load_model, weights_file

MOST_POINTS_LOST = 100 * MOST_LOST["map50"]


@dataclass(frozen=True)
class Measured:
    file: bytes
    evaluation: Evaluation
    ms: float  # of a whole Detector call

    def summary(self) -> dict[str, Any]:
        scores = {key: self.evaluation.overall[key] for key in ("map50", "map50_95", "recall")}
        return scores | {"ms": self.ms, "file_mb": len(self.file) / 1e6}


@dataclass(frozen=True)
class Quantized:
    before: Measured
    after: Measured

    @property
    def points_lost(self) -> float:
        before, after = (own.evaluation.overall for own in (self.before, self.after))
        keys = (key for key in ("map50", "mask_map50") if before.get(key) is not None)
        return 100 * max(before[key] - after[key] for key in keys)

    @property
    def is_safe(self) -> bool:
        return self.points_lost <= MOST_POINTS_LOST + 1e-9

    def write(self, path: Path) -> None:
        if not self.is_safe:
            lost = f"{self.points_lost:.1f} points, and the limit is {MOST_POINTS_LOST:g}"
            raise FileError(path, f"was not written: in INT8, mAP50 falls by {lost}")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, self.after.file)


def quantize(
    run: StrPath, dataset: Dataset, *, split: str | None = None, bits: int | None = None
) -> Quantized:
    """It calibrates on the images that are not scored, if there are any."""
    model, (content, path) = load_model(run), read_model(weights_file(run).with_name(MODEL_FILE))
    shipped = Detector.of(content, path)
    parts = part_graphs(Session(content, path).metadata, shipped.card, path)
    scored = choose_split(dataset, split)[1]
    if not any(sample.is_object.any() for sample in scored):
        raise FileError(dataset.path, "has no labelled objects to check the INT8 model on")
    is_scored = set(scored).__contains__
    others = [sample for sample in dataset.samples if not is_scored(sample)]
    samples = spread_over(others or scored, CALIBRATION_FRAMES)
    frames = map_ahead(lambda s: (s, shipped.prepare(read_image(s.image), bits)), samples)
    tiles = list(calibration_tiles(frames, shipped.card))
    tuned_on = {fingerprint(sample.image) for sample in samples}.union(shipped.card.tuned_on)
    card = shipped.card.model_copy(update={"tuned_on": tuple(sorted(tuned_on))})
    frame = read_image(scored[0].image)

    def measured(graph: bytes) -> Measured:
        detector = Detector(card, Session(graph, "the exported graph"), shipped.parts)
        evaluation = score_detector(detector, dataset, split, bits)
        file = with_card(graph, card, parts)
        return Measured(file, evaluation, sum(latency_ms(detector, frame, bits)))

    graph = export(model, shipped.prepare(frame, bits))[0]
    return Quantized(measured(graph), measured(quantized(graph, tiles)))
