"""A training from start to finish, and the folder that it fills."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from specks.datasets.dataset import Dataset, class_counts
from specks.datasets.load import load_dataset
from specks.errors import FileError
from specks.files import StrPath
from specks.progress import clock, log
from specks.reports.evaluation import write_evaluation_report
from specks.reports.page import REPORT_FILE
from specks.runtime.detector import Detector
from specks.runtime.session import MODEL_FILE
from specks.training import pruning, storage
from specks.training.crops import CropSampler
from specks.training.learner import Learner
from specks.training.loop import Loop
from specks.training.model import Deployed, Model
from specks.training.mosaics import MosaicSampler
from specks.training.plan import Plan
from specks.training.pool import FramePool
from specks.training.publish import Release
from specks.training.recipes import CropRecipe
from specks.training.request import Request, labels_digest, make_plan, training_and_validation
from specks.training.storage import Checkpoint, Progress, Weights
from specks.training.teaching import Teacher
from specks.training.team import Team, join_team
from specks.training.validation import Validation


@dataclass(frozen=True)
class Run:
    """A run folder. It can be given wherever a model is expected."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def model(self) -> Path:
        return self.path / MODEL_FILE

    @property
    def weights(self) -> Path:
        return self.path / storage.WEIGHTS_FILE

    @property
    def report(self) -> Path:
        return self.path / REPORT_FILE

    @property
    def checkpoint(self) -> Path:
        """There only while the training is unfinished."""
        return self.path / storage.CHECKPOINT_FILE


def train(
    data: StrPath | Dataset,
    out: StrPath,
    *,
    model: str | None = None,
    minutes: float | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    options: Mapping[str, object] | None = None,
    recipe: str | None = None,
    recipe_options: Mapping[str, object] | None = None,
    gamma: float | None = None,
    start_from: StrPath | None = None,
    prune: float | None = None,
    teacher: StrPath | None = None,
    unlabelled: StrPath | None = None,
    int8: bool | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    started: float | None = None,
) -> Run:
    """Train a detector on the labelled images in `data`, into the folder `out`.

    By default `speck` trains for three minutes with seed 0. A budget in `minutes` covers the whole
    call, counted from `started` (on `time.monotonic`) if that is given. `options` and
    `recipe_options` change parts of the named model and recipe. `start_from` is a run to fine-tune,
    less the share `prune` of its channels. `teacher` is a model to learn from as well, on `data`
    and on the folder `unlabelled`. `int8` says whether the model may end in INT8, as `speck` does.
    """
    started = started or time.monotonic()
    request = Request(
        model,
        options or {},
        recipe,
        recipe_options or {},
        minutes,
        epochs,
        seed,
        gamma,
        int8=int8,
        prune=prune,
        start_from=start_from,
        teacher=teacher,
        unlabelled=unlabelled,
    )
    run = Run(Path(out))
    if resume and run.model.exists() and not run.checkpoint.exists():
        log.info("%s is finished already", run.path)
        return run
    if not (resume or overwrite):
        if run.checkpoint.exists():
            raise FileError(
                run.path, "holds an unfinished run; go on with --resume, or --overwrite it"
            )
        if run.model.exists() or run.weights.exists() or run.report.exists():
            raise FileError(
                run.path, "holds a run already; choose another folder, or --overwrite it"
            )
    if run.path.is_file():
        raise FileError(run.path, "is a file, not a folder")
    # The caller's random state is left as it was, and a seeded run repeats on a GPU too.
    with (
        join_team(device) as team,
        torch.random.fork_rng(devices=[]),
        torch.backends.cudnn.flags(enabled=True, deterministic=True),
    ):
        _train(data, run, request, team, resume and run.checkpoint.exists(), started)
    return run


def _train(
    data: StrPath | Dataset,
    run: Run,
    request: Request,
    team: Team,
    resume: bool,
    started: float,
) -> None:
    earlier, tensors = None, {}  # type: Weights | None, dict[str, torch.Tensor]
    if resume:
        record, tensors = storage.load(run.checkpoint, Checkpoint)
        request.require_fits(record.plan)
    else:
        if request.start_from is not None:
            earlier, tensors = storage.load_weights(request.start_from)
        request.network(earlier.plan if earlier else None)  # fail before the slow part
        request.chosen_recipe()
    teacher = Teacher(request.teacher, request.unlabelled) if request.teacher else None
    dataset = data if isinstance(data, Dataset) else load_dataset(data).require_sound()
    digest = labels_digest(dataset) + (teacher.identity if teacher else "")
    if resume and record.labels_digest != digest:
        cause = f"has other images, labels or another teacher than {run.path} began with"
        raise FileError(dataset.path, f"{cause}; start a new run")
    training, held_out = training_and_validation(dataset)
    trained = (class_counts(training, len(dataset.class_names)) > 0).tolist()
    if teacher:
        began = time.monotonic()
        training = teacher.label(dataset, training)
        started += time.monotonic() - began  # a slow teacher must not use up the budget
    if resume:
        pool = FramePool(training, record.plan.preparation, record.plan.seed)
    else:
        plan, pool = make_plan(
            request, dataset.class_names, training, earlier.plan if earlier else None
        )
        inherited = earlier.model_dump(include={"trained_on", "tuned_on"}) if earlier else {}
        record = Checkpoint(plan=plan, labels_digest=digest, **inherited)
    plan = record.plan
    pool.fingerprints.update(record.trained_on, teacher.trained_on if teacher else ())
    validation = Validation(held_out, plan.preparation)

    torch.default_generator.manual_seed(plan.seed)
    model = Model(plan, fresh=not tensors)
    if (earlier.plan if earlier else plan).pruned:
        pruning.take_widths(model, tensors if earlier else storage.section(tensors, "model"))
    if earlier:
        storage.start_from(model, earlier, tensors)
        if request.prune:
            pruning.prune(model, request.prune)
    sampler = CropSampler if isinstance(plan.recipe, CropRecipe) else MosaicSampler
    learner = Learner(model, sampler(plan, pool, rank=team.rank, ranks=team.size), team)
    if resume:
        learner.restore(tensors)
    if plan.minutes:
        averaged = learner.averaged
        validation.fit_into(60 * plan.minutes, Detector(averaged.card(), Deployed(averaged).run))

    def seen() -> dict[str, tuple[str, ...]]:
        tuned_on = validation.fingerprints.union(record.tuned_on)
        return {"trained_on": tuple(sorted(pool.fingerprints)), "tuned_on": tuple(sorted(tuned_on))}

    def save(progress: Progress) -> None:
        storage.save(
            run.checkpoint,
            record.model_copy(update={"progress": progress, **seen()}),
            learner.state(),
        )

    facts = _facts(plan, model, f"{len(training)} to train, {len(validation.samples)} to validate")
    team.largest(0)  # every process has looked at the folder before the leader writes to it
    if team.leads:
        log.info("%s", "; ".join(f"{name.lower()}: {value}" for name, value in facts.items()))
        run.path.mkdir(parents=True, exist_ok=True)
        save(record.progress)
    loop = Loop(learner, validation, team, record.progress, started=started, save=save)
    loop.run()
    if team.leads:
        progress = loop.progress
        epochs = progress.step / learner.sampler.steps_per_epoch
        processes = f", {team.size} processes" if team.size > 1 else ""
        best = learner.best.cpu()
        release = Release(best, pool, validation)
        facts |= {
            "Precision": "INT8" if release.is_int8 else "float",
            "Data": dataset.path,
            "Training": f"{progress.step} steps, {epochs:.1f} epochs, seed {plan.seed}",
            "Time": f"{clock(progress.seconds)} on {team.device.type}{processes}",
        }
        storage.save(run.weights, Weights(plan=plan, **seen()), best.state_dict())  # type: ignore[arg-type]
        evaluation = release.write(run.model, trained, seen())
        if validation.fingerprints <= pool.fingerprints:
            evaluation = replace(
                evaluation, split="train", trained_on=evaluation.tuned_on, tuned_on=frozenset()
            )
        write_evaluation_report(
            run.report,
            evaluation,
            title=f"Training report: {run.path.resolve().name}",
            facts=facts,
            history=progress.history,
        )
        run.checkpoint.unlink()
        log.info(
            "validation mAP50 %.3f, mAP50-95 %.3f, in %s",
            evaluation.overall["map50"],
            evaluation.overall["map50_95"],
            facts["Precision"],
        )


def _facts(plan: Plan, model: Model, images: str) -> dict[str, object]:
    how, parameters = plan.preparation, sum(weights.numel() for weights in model.parameters())
    scale = f"long side {how.long_side} px" if how.long_side else f"scale {how.scale:g}"
    gamma = f", gamma {how.gamma:g}" if how.gamma != 1 else ""
    strides, kind = (
        ", ".join(map(str, model.network.strides)),
        "grey" if how.channels == 1 else "colour",
    )
    return {
        "Model": f"{plan.architecture}, {parameters:,} parameters, strides {strides}",
        "Input": f"{how.white.bit_length()}-bit {kind}, {scale}{gamma}",
        "Batches": "{} of {}×{} px".format(plan.batch, *plan.input_wh),
        "Images": images,
    }
