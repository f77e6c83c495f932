"""A training from start to finish, and the folder that it fills."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from specks.datasets.dataset import Dataset, class_counts
from specks.datasets.load import load_dataset
from specks.errors import FileError
from specks.evaluation.matching import Matches
from specks.evaluation.scores import Evaluation
from specks.evaluation.stops import Stops
from specks.evaluation.thresholds import pick_thresholds
from specks.files import StrPath, write_atomically
from specks.progress import clock, log
from specks.reports.evaluation import write_evaluation_report
from specks.reports.page import REPORT_FILE
from specks.runtime.detector import Detector
from specks.runtime.session import MODEL_FILE
from specks.training import storage
from specks.training.crops import CropSampler
from specks.training.export import export, with_card
from specks.training.learner import Learner
from specks.training.loop import Loop
from specks.training.model import Deployed, Model
from specks.training.mosaics import MosaicSampler
from specks.training.plan import Plan
from specks.training.pool import FramePool
from specks.training.recipes import CropRecipe
from specks.training.request import Request, labels_digest, make_plan, training_and_validation
from specks.training.storage import Checkpoint, Progress, Weights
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
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    started: float | None = None,
) -> Run:
    """Train a detector on the labelled images in `data`, into the folder `out`.

    By default `speck` trains for three minutes with seed 0. A budget in `minutes` covers the whole
    call, counted from `started` (on `time.monotonic`) if that is given. `options` and
    `recipe_options` change parts of the named model and recipe. `start_from` is a run to fine-tune.
    """
    started = started or time.monotonic()
    request = Request(
        model, options or {}, recipe, recipe_options or {}, minutes, epochs, seed, gamma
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
        _train(data, run, request, team, start_from, resume and run.checkpoint.exists(), started)
    return run


def _train(
    data: StrPath | Dataset,
    run: Run,
    request: Request,
    team: Team,
    start_from: StrPath | None,
    resume: bool,
    started: float,
) -> None:
    earlier, tensors = None, {}  # type: Weights | None, dict[str, torch.Tensor]
    if resume:
        record, tensors = storage.load(run.checkpoint, Checkpoint)
        request.require_fits(record.plan)
    else:
        if start_from is not None:
            earlier, tensors = storage.load_weights(start_from)
        (
            request.network(earlier.plan if earlier else None),
            request.chosen_recipe(),
        )  # fail before the slow part
    dataset = data if isinstance(data, Dataset) else load_dataset(data).require_sound()
    if resume and record.labels_digest != labels_digest(dataset):
        raise FileError(
            dataset.path, f"has other images or labels than {run.path} began with; start a new run"
        )
    training, held_out = training_and_validation(dataset)
    if resume:
        pool = FramePool(training, record.plan.preparation, record.plan.seed)
    else:
        plan, pool = make_plan(
            request, dataset.class_names, training, earlier.plan if earlier else None
        )
        inherited = earlier.model_dump(include={"trained_on", "tuned_on"}) if earlier else {}
        record = Checkpoint(plan=plan, labels_digest=labels_digest(dataset), **inherited)
    plan = record.plan
    pool.fingerprints.update(record.trained_on)
    validation = Validation(held_out, plan.preparation)

    torch.default_generator.manual_seed(plan.seed)
    model = Model(plan, fresh=not tensors)
    if earlier:
        storage.start_from(model, earlier, tensors)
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
        facts |= {
            "Data": dataset.path,
            "Training": f"{progress.step} steps, {epochs:.1f} epochs, seed {plan.seed}",
            "Time": f"{clock(progress.seconds)} on {team.device.type}{processes}",
        }
        trained = class_counts(training, len(plan.class_names)) > 0
        evaluation = _publish(run, learner.best.cpu(), validation, trained.tolist(), seen())
        write_evaluation_report(
            run.report,
            evaluation,
            title=f"Training report: {run.path.resolve().name}",
            facts=facts,
            history=progress.history,
        )
        run.checkpoint.unlink()
        log.info(
            "validation mAP50 %.3f, mAP50-95 %.3f",
            evaluation.overall["map50"],
            evaluation.overall["map50_95"],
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


def _publish(
    run: Run,
    model: Model,
    validation: Validation,
    trained: list[bool],
    seen: dict[str, tuple[str, ...]],
) -> Evaluation:
    """Write the weights and the model, with thresholds picked on the exported graph's findings."""
    samples = validation.samples
    storage.save(run.weights, Weights(plan=model.plan, **seen), model.state_dict())  # type: ignore[arg-type]
    graph, session = export(model, validation.frames[samples[0]])
    findings = validation.find(Detector(model.card(), session), samples)
    picked = pick_thresholds(Matches.of(samples, findings), len(trained))
    thresholds = tuple(
        level if known else 1.0 for level, known in zip(picked, trained, strict=True)
    )
    stop_threshold = Stops.of(samples, findings).threshold()
    picks = {"thresholds": thresholds, "stop_threshold": stop_threshold}
    write_atomically(run.model, with_card(graph, model.card().model_copy(update=picks | seen)))
    rows = frozenset(range(len(samples)))
    evaluation = Evaluation(
        samples, findings, thresholds, "val", tuned_on=rows, stop_threshold=stop_threshold
    )
    if validation.fingerprints <= set(seen["trained_on"]):
        return replace(evaluation, split="train", trained_on=rows)
    return evaluation
