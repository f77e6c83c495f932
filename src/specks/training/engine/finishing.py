"""What follows the training loop: the export, the second look, the thresholds and the files."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch

from specks.datasets.dataset import Sample
from specks.errors import SpecksError
from specks.evaluation.intervals import needed_for
from specks.evaluation.scores import Evaluation
from specks.files import write_atomically
from specks.progress import log
from specks.reports.evaluation import write_evaluation_report
from specks.runtime.card import ModelCard
from specks.runtime.detector import Detector
from specks.runtime.patch_memory import PatchMemory
from specks.runtime.session import Session
from specks.runtime.unknown import Candidates, combined
from specks.training import storage
from specks.training.control import Control, TrainingCancelled
from specks.training.engine.inputs import Inputs
from specks.training.engine.learner import Learner
from specks.training.engine.validation import ENOUGH_IMAGES, ENOUGH_OBJECTS, Validation
from specks.training.export.exporter import ModelExporter
from specks.training.export.onnx_graph import with_card
from specks.training.folder import RunFolder
from specks.training.plan import Plan
from specks.training.recipes.crops import CropRecipe
from specks.training.stages.calibration import Calibration, Searched, fault_of, search, search_good
from specks.training.stages.parts import Parts
from specks.training.stages.second_look import TrainedSecondLook, train_second_look
from specks.training.storage import Checkpoint, Thresholds, Weights

_TOO_FEW = (
    f"too few held-out labels to judge by ({ENOUGH_OBJECTS} objects in {ENOUGH_IMAGES} images are "
    "needed): the scores are rough, the last weights are kept, and no class's threshold was tuned"
)


def _pixels(samples: list[Sample]) -> int:
    return sum(sample.width * sample.height for sample in samples)


@dataclass(frozen=True)
class Finisher:
    plan: Plan
    inputs: Inputs
    validation: Validation
    parts: Parts  # These are the new patch memory, and an earlier run's second look.
    control: Control

    @property
    def _tries_second_look(self) -> bool:
        recipe = self.plan.recipe.second_look
        has_good = len(self.inputs.sets.all_good) >= recipe.least_good_frames
        is_new = has_good and self.inputs.labels.max() >= recipe.least_objects
        is_wanted = self.plan.false_stops and recipe.time_share and self.inputs.sets.validation
        return bool(is_wanted and (is_new or self.parts.second_look))

    @property
    def _least_good(self) -> int:
        return min(len(self.inputs.sets.calibration), needed_for(self.plan.false_stops or 1))

    def _memory_s(self) -> float:
        """Returns the time that the patch memory takes for a frame."""
        if not (memory := self.parts.patch_memory):
            return 0
        part = PatchMemory(memory.settings, Session(memory.graph, "the patch memory"))
        frame, began = self.validation.frame(self.validation.watched[0]), time.monotonic()
        part.distances(frame, self.plan.spec.preparation.white)
        return time.monotonic() - began

    def reserved_s(self) -> float:
        """Returns how much of a budget in minutes the loop must leave."""
        if not self.plan.minutes:
            return 0
        budget_s, recipe, validation = 60 * self.plan.minutes, self.plan.recipe, self.validation
        sets = self.inputs.sets
        searched = sets.calibration[: self._least_good]
        if sets.validation and (self._tries_second_look or self.plan.finds_unknown):
            searched += validation.samples
        # The frames that were timed may be painted pictures, which are smaller.
        frames = _pixels(searched) / _pixels(validation.watched) * len(validation.watched)
        frame_s = validation.load_s + validation.detect_s / 2  # ONNX is faster than PyTorch.
        searching_s = frames * frame_s + len(searched) * self._memory_s()
        second_look_s = self._tries_second_look * recipe.second_look.time_share * budget_s
        return second_look_s + min(searching_s, recipe.calibration.time_share * budget_s)

    def _second_look(
        self, detector: Detector, steps: int, device: torch.device
    ) -> TrainedSecondLook | None:
        if not self._tries_second_look:
            return None
        plan, recipe = self.plan, self.plan.recipe.second_look
        log.info("training a second look on the false alarms in whole frames")
        return train_second_look(
            detector,
            plan.spec,
            self.inputs.sets.labelled + self.inputs.sets.good,
            [sample for sample in self.validation.samples if len(sample.xyxy)],
            recipe,
            optics=plan.recipe if isinstance(plan.recipe, CropRecipe) else None,
            earlier=self.parts.second_look,
            device=device,
            seed=plan.seed,
            seconds=60 * plan.minutes * recipe.time_share if plan.minutes else math.inf,
            steps=None if plan.minutes else min(steps, recipe.most_steps),
        )

    def _calibration(
        self, detector: Detector, exporter: ModelExporter
    ) -> tuple[Calibration, set[str]]:
        """Returns the searched frames, and the fingerprints of the good ones."""
        plan, sets, earlier = self.plan, self.inputs.sets, self.inputs.earlier
        is_good = set(sets.calibration).__contains__
        validated = [
            Searched(sample, Candidates(found, None))
            for sample, found in zip(self.validation.samples, exporter.findings, strict=True)
            if sets.validation and not is_good(sample)  # Painted pictures prove nothing.
        ]
        if detector.parts or plan.finds_unknown:
            samples = [own.sample for own in validated]
            validated = [own for own, _ in search(detector, samples, "validating")]
        deadline = self.control.started + 60 * plan.minutes if plan.minutes else math.inf
        good = search_good(detector, sets.calibration, self._least_good, deadline)
        if plan.finds_unknown and not (good or (earlier and earlier.thresholds.unknown)):
            raise SpecksError("no good frame is new to the model, so none can set its threshold")
        can_judge = bool(validated) and self.validation.can_pick_thresholds
        searched, labels = list(good.values()), self.inputs.labels
        return Calibration(plan, validated, searched, can_judge, labels, earlier), set(good)

    def _evaluation(self, calibration: Calibration, card: ModelCard) -> Evaluation:
        scored = calibration.validation + calibration.good
        evaluation = Evaluation(
            [own.sample for own in scored],
            [combined(own.candidates, card) for own in scored],
            card.thresholds,
            "val",
            tuned_on=frozenset(range(len(scored))),
            stop_threshold=card.stop_threshold,
            faults=tuple(fault_of(own, card) for own in scored),
            budget=self.plan.false_stops,
        )
        if self.validation.is_held_out or not calibration.validation:
            return evaluation
        rows = frozenset(range(len(calibration.validation)))
        tuned_on = evaluation.tuned_on - rows
        return replace(evaluation, split="train", trained_on=rows, tuned_on=tuned_on)

    def finish(
        self, run: RunFolder, record: Checkpoint, learner: Learner, facts: Mapping[str, object]
    ) -> None:
        """Completes the model, and writes the run's files."""
        device = next(learner.model.parameters()).device
        model, pool = learner.best.cpu(), learner.sampler.pool
        exporter = ModelExporter(model, pool, self.validation, int8=self.plan.int8)
        network = Session(exporter.graph, "the exported graph")
        card = model.card().model_copy(update={"trained_on": record.trained_on})
        second_look = self._second_look(Detector(card, network), record.state.step, device)
        if self.control.is_cancelled:
            raise TrainingCancelled.at(record.state.step)
        parts = self.parts._replace(second_look=second_look)
        card = card.model_copy(update=parts.settings())
        sessions = {name: Session(graph, name) for name, graph in parts.graphs().items()}
        calibration, good = self._calibration(Detector(card, network, sessions), exporter)
        tuned_on = tuple(sorted(good.union(record.tuned_on, self.validation.fingerprints)))
        card = calibration.card(card).model_copy(update={"tuned_on": tuned_on})

        evaluation = self._evaluation(calibration, card)
        precision = "INT8" if exporter.is_int8 else "float"
        names = ["detector", *(name.replace("_", " ") for name in sessions)]
        names += ["palette"] if parts.palette else []
        facts = {**facts, "Precision": precision, "Parts": ", ".join(names)}
        if calibration.validation and not calibration.can_judge:
            facts["Validation"] = _TOO_FEW
            log.warning("%s", _TOO_FEW)
        weights = Weights(
            **{name: getattr(record, name) for name in ("plan", "labels_digest", "trained_on")},
            thresholds=Thresholds.of(card),
            tuned_on=tuned_on,
            **parts.settings(),
        )
        with run.publishing() as new:
            write_atomically(new.model, with_card(exporter.graph, card, parts.graphs()))
            storage.save(new.weights, weights, model.state_dict() | parts.tensors())
            title, history = f"Training report: {run.path.resolve().name}", record.state.history
            write_evaluation_report(
                new.report, evaluation, title=title, facts=facts, history=history
            )
        for sentence in evaluation.assessment.sentences:
            log.info("%s", sentence)
        if calibration.validation:
            scores = (evaluation.overall[name] for name in ("map50", "map50_95"))
            log.info("validation mAP50 %.3f, mAP50-95 %.3f, in %s", *scores, precision)
