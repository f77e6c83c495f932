"""A training from start to finish: set-up, the loop, and the stages that make the model file."""

import math
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from specks.datasets.dataset import Dataset
from specks.errors import FileError
from specks.evaluation.assessment import DEFAULT_FALSE_STOPS
from specks.files import StrPath
from specks.networks.dinov2 import load_dinov2
from specks.progress import clock, log
from specks.training import catalogue, finetuning, planning, pruning, storage
from specks.training.control import Control
from specks.training.data.painted_set import write_painted_set
from specks.training.data.pool import FramePool
from specks.training.data.sets import Sets
from specks.training.engine.distributed import DistributedContext, join_processes
from specks.training.engine.finishing import Finisher
from specks.training.engine.inputs import Inputs, Sources
from specks.training.engine.learner import Learner
from specks.training.engine.loop import Loop
from specks.training.engine.rehearsal import Rehearsal, make_probes
from specks.training.engine.validation import Validation
from specks.training.folder import RunFolder
from specks.training.model import Model
from specks.training.plan import Plan
from specks.training.request import TrainingRequest
from specks.training.stages.palette import build_palette
from specks.training.stages.parts import Parts
from specks.training.stages.patch_memory import build_patch_memory
from specks.training.storage import Checkpoint, LoopState, Weights, section


def run_training(
    data: StrPath | Dataset | None,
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
        data: StrPath | Dataset | None,
        run: RunFolder,
        request: TrainingRequest,
        control: Control,
        context: DistributedContext,
    ) -> None:
        self._run, self._request, self._control, self._context = run, request, control, context
        self._sources = Sources(data, request)

    def require_same_run(self, record: Weights) -> None:
        planning.require_same_settings(self._request, record.plan)
        if record.labels_digest not in ("", self._sources.digest):
            cause = f"has other images, labels or another teacher than {self._run.path} began with"
            raise FileError(self._sources.paths[0], f"{cause}; start a new run")

    @contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        """A slow teacher or download must not use up the budget."""
        began = time.monotonic()
        yield
        started = self._control.started + time.monotonic() - began
        self._control = replace(self._control, started=started)

    def _complete(self, inputs: Inputs, earlier_tensors: dict[str, Tensor]) -> Model | None:
        """Lets other models add their labels. Returns the model to rehearse from, if any."""
        with self._off_the_clock():
            inputs.ask_teacher()
        return inputs.rehearse(earlier_tensors, self._context.device)

    def _with_memory(self, parts: Parts, inputs: Inputs, plan: Plan) -> Parts:
        """Builds the patch memory, or adds the new good frames to an earlier run's."""
        recipe, good = plan.recipe.patch_memory, inputs.sets.all_good
        is_wanted = parts.patch_memory or self._sources.has_good_folders
        if not (is_wanted and good and recipe.time_share and self._context.is_main):
            return parts
        with self._off_the_clock():
            start = parts.patch_memory or load_dinov2(self._request.good_weights, recipe.blocks)
        log.info("remembering what %d good frames look like", len(good))
        seconds = 60 * plan.minutes * recipe.time_share if plan.minutes else math.inf
        how = plan.spec.preparation
        memory = build_patch_memory(good, how, start, recipe, seed=plan.seed, seconds=seconds)
        return parts._replace(patch_memory=memory)

    def _with_palette(self, parts: Parts, inputs: Inputs, plan: Plan) -> Parts:
        recipe, good = plan.recipe.palette, inputs.sets.all_good
        if not (plan.finds_unknown and good and recipe.time_share and self._context.is_main):
            return parts
        seconds = 60 * plan.minutes * recipe.time_share if plan.minutes else math.inf
        palette = build_palette(good, plan.spec.preparation, parts.palette, recipe, seconds)
        return parts._replace(palette=palette)

    def start(self) -> None:
        request, source = self._request, self._request.start_from
        earlier, tensors = storage.load_weights(source) if source else (None, {})
        earlier_spec = earlier.plan.spec if earlier else None
        planning.choose_architecture(request, earlier_spec)  # Refuse bad options before loading.
        recipe = planning.choose_recipe(request)[1]
        to_keep = None if recipe.forget else earlier
        budget = (
            request.false_stops or (earlier and earlier.plan.false_stops) or DEFAULT_FALSE_STOPS
        )
        inputs = Inputs(self._sources, recipe, budget, to_keep)
        frozen, kept = self._complete(inputs, tensors), inputs.earlier
        plan, pool = planning.make_plan(
            replace(request, false_stops=budget),
            inputs.class_names,
            inputs.training,
            earlier_spec,
            kept,
            finds_unknown=inputs.finds_unknown,
            held_out=inputs.sets.validation + inputs.sets.calibration,
            on_gpu=self._context.device.type == "cuda",
        )
        parts = self._with_memory(Parts.stored_in(to_keep, tensors), inputs, plan)
        parts = self._with_palette(parts, inputs, plan)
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
        known = earlier.model_dump(include={"trained_on", "tuned_on"}) if earlier else {}
        known |= parts.settings()
        record = Checkpoint(plan=plan, labels_digest=self._sources.digest, earlier=to_keep, **known)
        self._train(record, Learner(model, plan, pool, self._context, rehearsal), inputs, parts)

    def resume(self) -> None:
        record, tensors = storage.load(self._run.checkpoint, Checkpoint)
        self.require_same_run(record)
        plan, rehearsal = record.plan, None
        inputs = Inputs(
            self._sources, plan.recipe, plan.false_stops, record.earlier, record.held_out
        )
        frozen = self._complete(inputs, section(tensors, "rehearsal/earlier."))
        if frozen and inputs.earlier:
            probes = tensors["rehearsal/probes"].to(self._context.device)
            rehearsal = Rehearsal(frozen, probes, inputs.earlier.own_ids, plan)
        pool = FramePool(inputs.training, plan.spec.preparation, plan.seed)
        model = storage.model_from(plan.spec, section(tensors, "model/"))
        learner = Learner(model, plan, pool, self._context, rehearsal)
        learner.restore(tensors)
        # The export needs frames, even if no step is left to take.
        learner.sampler.load_frames(record.state.step)
        self._train(record, learner, inputs, Parts.stored_in(record, tensors))

    @contextmanager
    def _validation(self, inputs: Inputs, learner: Learner) -> Iterator[Validation]:
        """Where nothing is labelled, painted defects show whether training makes progress."""
        plan, sets = learner.plan, inputs.sets
        with tempfile.TemporaryDirectory() as folder:
            how, unknown = plan.spec.preparation, plan.painted_class or 0
            samples = sets.validation or write_painted_set(
                sets.all_good, how, unknown, Path(folder)
            )
            is_held_out, is_fine_tuning = samples is not sets.labelled, bool(inputs.earlier)
            validation = Validation(
                samples, how, is_held_out=is_held_out, is_fine_tuning=is_fine_tuning
            )
            if plan.minutes:
                validation.fit_into(60 * plan.minutes, learner.averaged.detector())
            yield validation

    def _train(self, record: Checkpoint, learner: Learner, inputs: Inputs, parts: Parts) -> None:
        pool, context, teacher = learner.sampler.pool, self._context, self._sources.teacher
        pool.fingerprints.update(record.trained_on, teacher.trained_on if teacher else ())
        part_tensors = parts.tensors()

        def record_at(state: LoopState) -> Checkpoint:
            trained_on = tuple(sorted(pool.fingerprints))
            tuned_on = tuple(sorted(validation.fingerprints.union(record.tuned_on)))
            changes = {"state": state, "trained_on": trained_on, "tuned_on": tuned_on}
            return record.model_copy(update=changes)

        def save(state: LoopState) -> None:
            storage.save(self._run.checkpoint, record_at(state), learner.state() | part_tensors)

        with self._validation(inputs, learner) as validation:
            finisher = Finisher(record.plan, inputs, validation, parts, self._control)
            facts = _facts(learner, inputs.sets, validation)
            context.all_max(0)  # Every process has looked at the folder before the main one writes.
            if context.is_main:
                log.info("%s", "; ".join(f"{name.lower()}: {own}" for name, own in facts.items()))
                save(record.state)
                self._run.mark_current()
            reserved_s = finisher.reserved_s()
            loop = Loop(learner, validation, context, record.state, self._control, save, reserved_s)
            with closing(learner.batches):
                loop.run()
            if context.is_main:
                facts |= self._last_facts(learner, loop.state)
                finisher.finish(self._run, record_at(loop.state), learner, facts)

    def _last_facts(self, learner: Learner, state: LoopState) -> dict[str, object]:
        epochs, size = state.step / learner.sampler.steps_per_epoch, self._context.world_size
        processes = f", {size} processes" if size > 1 else ""
        return {
            "Data": ", ".join(map(str, self._sources.paths)),
            "Training": f"{state.step} steps, {epochs:.1f} epochs, seed {learner.plan.seed}",
            "Time": f"{clock(state.seconds)} on {self._context.device.type}{processes}",
        }


def _facts(learner: Learner, sets: Sets, validation: Validation) -> dict[str, object]:
    plan, model, training = learner.plan, learner.model, learner.sampler.pool.samples
    how, parameters = plan.spec.preparation, sum(weights.numel() for weights in model.parameters())
    scale = f"long side {how.long_side} px" if how.long_side else f"scale {how.scale:g}"
    gamma = f", gamma {how.gamma:g}" if how.gamma != 1 else ""
    strides = ", ".join(map(str, model.network.strides))
    if model.network.pyramid_levels > 1:
        strides += f", on {model.network.pyramid_levels} pyramid levels"
    validated = f", {len(validation.samples)} to validate" if sets.validation else ""
    good = len(sets.calibration)
    held_back = f", {good} good frames to set the station's threshold" if good else ""
    colour = "grey" if how.channels == 1 else "colour"
    return {
        "Model": f"{plan.spec.name}, {parameters:,} parameters, strides {strides}",
        "Input": f"{how.white.bit_length()}-bit {colour}, {scale}{gamma}",
        "Batches": "{} of {}×{} px".format(plan.batch, *plan.input_wh),
        "Images": f"{len(training)} to train{validated}{held_back}",
    }
