"""A training from start to finish: set-up, the loop, and the stages that make the model file."""

import time
from contextlib import closing
from dataclasses import replace
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from specks.datasets.dataset import Dataset, class_counts
from specks.datasets.load import load_dataset
from specks.errors import FileError
from specks.evaluation.scores import Evaluation
from specks.files import StrPath, write_atomically
from specks.progress import clock, log
from specks.reports.evaluation import write_evaluation_report
from specks.training import catalogue, finetuning, planning, pruning, storage
from specks.training.control import Control
from specks.training.data.hold_out import labels_digest, training_and_validation
from specks.training.data.pool import FramePool
from specks.training.data.teaching import Teacher
from specks.training.engine.distributed import DistributedContext, join_processes
from specks.training.engine.learner import Learner
from specks.training.engine.loop import Loop
from specks.training.engine.rehearsal import Rehearsal, make_probes
from specks.training.engine.validation import ENOUGH_IMAGES, ENOUGH_OBJECTS, Validation
from specks.training.export.calibration import calibrate
from specks.training.export.exporter import ModelExporter
from specks.training.export.onnx_graph import with_card
from specks.training.finetuning import EarlierRun
from specks.training.folder import RunFolder
from specks.training.model import Model
from specks.training.recipes.base import Recipe
from specks.training.request import TrainingRequest
from specks.training.storage import Checkpoint, LoopState, Weights, section

_TOO_FEW = (
    f"too few held-out labels to judge by ({ENOUGH_OBJECTS} objects in {ENOUGH_IMAGES} images are "
    "needed): the scores are rough, the last weights are kept, and no threshold was tuned"
)


def run_training(
    data: StrPath | Dataset,
    run: RunFolder,
    request: TrainingRequest,
    control: Control,
    device: str,
    *,
    resume: bool,
) -> None:
    catalogue.require_known(request.model, request.recipe)
    # The caller's random state is left as it was, and a seeded run repeats on a GPU too.
    with (
        join_processes(device) as context,
        torch.random.fork_rng(devices=[]),
        torch.backends.cudnn.flags(enabled=True, deterministic=True),
    ):
        trainer = Trainer(data, run, request, control, context)
        if resume and run.checkpoint.exists():
            trainer.resume()
        elif resume and run.model.exists():
            trainer.require_same_run(storage.load_weights(run)[0])
            log.info("%s is finished already", run.path)
        else:
            trainer.start()


class Trainer:
    def __init__(
        self,
        data: StrPath | Dataset,
        run: RunFolder,
        request: TrainingRequest,
        control: Control,
        context: DistributedContext,
    ) -> None:
        self._run, self._request, self._control, self._context = run, request, control, context
        self._teacher = Teacher(request.teacher, request.unlabelled) if request.teacher else None
        self._dataset = data if isinstance(data, Dataset) else load_dataset(data).require_sound()
        self._digest = labels_digest(self._dataset)
        self._digest += self._teacher.identity if self._teacher else ""

    def require_same_run(self, record: Weights) -> None:
        planning.require_same_settings(self._request, record.plan)
        if record.labels_digest not in ("", self._digest):
            cause = f"has other images, labels or another teacher than {self._run.path} began with"
            raise FileError(self._dataset.path, f"{cause}; start a new run")

    def _load_samples(
        self,
        recipe: Recipe,
        earlier: Weights | None,
        tensors: dict[str, Tensor],
        held_out: tuple[str, ...] | None = None,
    ) -> Model | None:
        """Returns the `earlier` model, frozen, if it has classes that must be rehearsed."""
        names = self._dataset.class_names
        labelled, self._held_out = training_and_validation(self._dataset, held_out)
        self._training, self._is_held_out = labelled, labelled is not self._held_out
        self._kept = kept = EarlierRun(earlier, names, labelled, recipe) if earlier else None
        self._class_names = kept.class_names if kept else names
        self._labels = class_counts(labelled, len(self._class_names))
        if self._teacher:
            began = time.monotonic()
            self._training = self._teacher.label(self._dataset, self._training)
            # A slow teacher must not use up the budget.
            started = self._control.started + time.monotonic() - began
            self._control = replace(self._control, started=started)
        if not (kept and kept.is_lacking.any()):
            return None
        lacking = ", ".join(compress(kept.spec.class_names, kept.is_lacking))
        log.info("these images hold little or no %s: rehearsing from the earlier model", lacking)
        model = storage.model_from(kept.spec, tensors).requires_grad_(False).eval()
        self._training = kept.label_unnamed(model.to(self._context.device), self._training)
        return model

    def start(self) -> None:
        request, source = self._request, self._request.start_from
        earlier, tensors = storage.load_weights(source) if source else (None, {})
        earlier_spec = earlier.plan.spec if earlier else None
        planning.choose_architecture(request, earlier_spec)  # Refuse bad options before loading.
        recipe = planning.choose_recipe(request)[1]
        to_keep = None if recipe.forget else earlier
        frozen, kept = self._load_samples(recipe, to_keep, tensors), self._kept
        plan, pool = planning.make_plan(
            request, self._class_names, self._training, earlier_spec, kept
        )
        torch.default_generator.manual_seed(plan.seed)
        model, rehearsal = Model(plan.spec), None
        if earlier_spec:
            finetuning.start_from(model, earlier_spec, tensors)
        else:
            model.network.fetch_pretrained()
        if request.prune:
            pruning.prune(model, request.prune)
        if frozen and kept:
            probes = make_probes(frozen, np.flatnonzero(kept.is_lacking), pool, plan)
            rehearsal = Rehearsal(frozen, probes, kept.own_ids, plan)
        seen = earlier.model_dump(include={"trained_on", "tuned_on"}) if earlier else {}
        record = Checkpoint(plan=plan, labels_digest=self._digest, earlier=to_keep, **seen)
        self._train(record, Learner(model, plan, pool, self._context, rehearsal))

    def resume(self) -> None:
        record, tensors = storage.load(self._run.checkpoint, Checkpoint)
        self.require_same_run(record)
        plan, rehearsal = record.plan, None
        frozen = self._load_samples(
            plan.recipe, record.earlier, section(tensors, "rehearsal/earlier."), record.held_out
        )
        if frozen and self._kept:
            probes = tensors["rehearsal/probes"].to(self._context.device)
            rehearsal = Rehearsal(frozen, probes, self._kept.own_ids, plan)
        pool = FramePool(self._training, plan.spec.preparation, plan.seed)
        model = storage.model_from(plan.spec, section(tensors, "model/"))
        learner = Learner(model, plan, pool, self._context, rehearsal)
        learner.restore(tensors)
        # The export needs frames, even if no step is left to take.
        learner.sampler.load_frames(record.state.step)
        self._train(record, learner)

    def _train(self, record: Checkpoint, learner: Learner) -> None:
        plan, pool, context = record.plan, learner.sampler.pool, self._context
        pool.fingerprints.update(
            record.trained_on, self._teacher.trained_on if self._teacher else ()
        )
        validation = Validation(
            self._held_out, plan.spec.preparation, is_held_out=self._is_held_out
        )
        if plan.minutes:
            validation.fit_into(60 * plan.minutes, learner.averaged.detector())

        def record_at(state: LoopState) -> Checkpoint:
            trained_on = tuple(sorted(pool.fingerprints))
            tuned_on = tuple(sorted(validation.fingerprints.union(record.tuned_on)))
            changes = {"state": state, "trained_on": trained_on, "tuned_on": tuned_on}
            return record.model_copy(update=changes)

        def save(state: LoopState) -> None:
            storage.save(self._run.checkpoint, record_at(state), learner.state())

        context.all_max(0)  # Every process has looked at the folder before the main one writes.
        if context.is_main:
            facts = _facts(learner, validation)
            log.info("%s", "; ".join(f"{name.lower()}: {value}" for name, value in facts.items()))
            save(record.state)
            self._run.mark_current()
        loop = Loop(learner, validation, context, record.state, self._control, save)
        with closing(learner.batches):
            loop.run()
        if context.is_main:
            exporter = ModelExporter(learner.best.cpu(), pool, validation, int8=plan.int8)
            self._finish(record_at(loop.state), learner, validation, exporter)

    def _finish(
        self, record: Checkpoint, learner: Learner, validation: Validation, exporter: ModelExporter
    ) -> None:
        """Completes the model's card, and writes the run's files."""
        samples, findings, state = validation.samples, exporter.findings, record.state
        thresholds = calibrate(record.plan.spec, validation, findings, self._labels, self._kept)
        picks = {"thresholds": thresholds.by_class, "stop_threshold": thresholds.stop}
        seen = record.model_dump(include={"trained_on", "tuned_on"})
        card = learner.best.card().model_copy(update=picks | seen)

        rows = frozenset(range(len(samples)))
        evaluation = Evaluation(
            samples,
            findings,
            card.thresholds,
            "val",
            tuned_on=rows,
            stop_threshold=card.stop_threshold,
        )
        if not validation.is_held_out:
            evaluation = replace(evaluation, split="train", trained_on=rows, tuned_on=frozenset())
        epochs, size = state.step / learner.sampler.steps_per_epoch, self._context.world_size
        processes = f", {size} processes" if size > 1 else ""
        facts = _facts(learner, validation) | {
            "Precision": "INT8" if exporter.is_int8 else "float",
            "Data": self._dataset.path,
            "Training": f"{state.step} steps, {epochs:.1f} epochs, seed {record.plan.seed}",
            "Time": f"{clock(state.seconds)} on {self._context.device.type}{processes}",
        }
        if not validation.can_pick_thresholds:
            facts["Validation"] = _TOO_FEW
            log.warning("%s", _TOO_FEW)
        weights = Weights(
            plan=record.plan, labels_digest=self._digest, thresholds=thresholds, **seen
        )
        with self._run.publishing() as new:
            write_atomically(new.model, with_card(exporter.graph, card))
            storage.save(new.weights, weights, learner.best.state_dict())
            title = f"Training report: {self._run.path.resolve().name}"
            write_evaluation_report(
                new.report, evaluation, title=title, facts=facts, history=state.history
            )
        log.info(
            "validation mAP50 %.3f, mAP50-95 %.3f, in %s",
            evaluation.overall["map50"],
            evaluation.overall["map50_95"],
            facts["Precision"],
        )


def _facts(learner: Learner, validation: Validation) -> dict[str, object]:
    plan, model, training = learner.plan, learner.model, learner.sampler.pool.samples
    how, parameters = plan.spec.preparation, sum(weights.numel() for weights in model.parameters())
    scale = f"long side {how.long_side} px" if how.long_side else f"scale {how.scale:g}"
    gamma = f", gamma {how.gamma:g}" if how.gamma != 1 else ""
    strides = ", ".join(map(str, model.network.strides))
    if model.network.pyramid_levels > 1:
        strides += f", on {model.network.pyramid_levels} pyramid levels"
    colour = "grey" if how.channels == 1 else "colour"
    return {
        "Model": f"{plan.spec.name}, {parameters:,} parameters, strides {strides}",
        "Input": f"{how.white.bit_length()}-bit {colour}, {scale}{gamma}",
        "Batches": "{} of {}×{} px".format(plan.batch, *plan.input_wh),
        "Images": f"{len(training)} to train, {len(validation.samples)} to validate",
    }
