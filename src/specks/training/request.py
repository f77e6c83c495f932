"""From what the user asked for, and their data, to a plan."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from specks.datasets.dataset import Dataset, Sample, class_counts
from specks.datasets.similarity import identical_files
from specks.datasets.split import hold_out_validation
from specks.errors import FileError, SpecksError, TooFewToSplit
from specks.files import StrPath
from specks.networks.catalogue import MODELS, Options, preset
from specks.networks.speck import SpeckOptions
from specks.progress import log
from specks.runtime.card import Preparation
from specks.runtime.tiles import round_up
from specks.training import plan as rules
from specks.training.data.survey import appearance_of, channels_and_white, levels_of
from specks.training.plan import Objects, Plan
from specks.training.pool import FramePool
from specks.training.recipes import RECIPES, CropRecipe, FrameRecipe

DEFAULT_MINUTES = 3.0
_MOST_PRUNED = 0.75


@dataclass(frozen=True)
class Request:
    """None means "not said"."""

    model: str | None = None
    options: Mapping[str, object] = field(default_factory=dict)
    recipe: str | None = None
    recipe_options: Mapping[str, object] = field(default_factory=dict)
    minutes: float | None = None
    epochs: int | None = None
    seed: int | None = None
    gamma: float | None = None
    int8: bool | None = None
    prune: float | None = None
    start_from: StrPath | None = None
    teacher: StrPath | None = None
    unlabelled: StrPath | None = None

    def __post_init__(self) -> None:
        if self.minutes is not None and self.epochs is not None:
            raise SpecksError("give a budget in minutes or in epochs, not both")
        for name in ("minutes", "epochs", "gamma"):
            if (value := getattr(self, name)) is not None and not 0 < value < np.inf:
                raise SpecksError(f"{name} must be above 0, got {value}")
        if self.prune is not None and not 0 < self.prune <= _MOST_PRUNED:
            raise SpecksError(f"prune takes a share up to {_MOST_PRUNED}, got {self.prune}")
        if self.prune and not self.start_from:
            raise SpecksError("pruning needs a trained run: give it with --from")
        if self.unlabelled and not self.teacher:
            raise SpecksError("unlabelled frames need a model to label them: give --teacher")
        if (self.seed or 0) < 0:
            raise SpecksError(f"seed must be 0 or more, got {self.seed}")

    def network(self, earlier: Plan | None = None) -> tuple[str, Options]:
        if earlier is None:
            name = self.model or "speck"
            return name, preset(MODELS, "model", name, self.options)
        name = earlier.architecture
        if self.model not in (None, name):
            raise SpecksError(f"cannot train {self.model} from the weights of {name}")
        if self.prune and not isinstance(earlier.options, SpeckOptions):
            raise SpecksError(f"only speck can be pruned; to shrink {name}, give it as --teacher")
        if earlier.pruned and self.options:
            raise SpecksError("a pruned model's options cannot change")
        return name, preset({name: earlier.options}, "model", name, self.options)

    def chosen_recipe(self, resumed: Plan | None = None) -> CropRecipe | FrameRecipe:
        """A run that is resumed keeps the defaults of the release that it began with."""
        recipes = dict(RECIPES)
        if resumed and isinstance(resumed.recipe, CropRecipe):
            recipes["fast"] = resumed.recipe
        return preset(recipes, "recipe", self.recipe or "fast", self.recipe_options)

    def require_fits(self, plan: Plan) -> None:
        """A run resumes with its own settings; different ones would be silently ignored."""
        stored = {
            "model": plan.architecture,
            "minutes": plan.minutes,
            "epochs": plan.epochs,
            "seed": plan.seed,
            "int8": plan.int8,
        }
        for name, value in (stored | {"gamma": plan.preparation.gamma}).items():
            if getattr(self, name) not in (None, value):
                raise SpecksError(
                    f"the run began with {name} {value}; resume it without giving another"
                )
        if self.network(plan)[1] != plan.options or (
            (self.recipe or self.recipe_options) and self.chosen_recipe(plan) != plan.recipe
        ):
            raise SpecksError(
                "the run began with other options or another recipe; resume it without them"
            )


def labels_digest(dataset: Dataset) -> str:
    digest = hashlib.sha256(repr(dataset.class_names).encode())
    for sample in dataset.samples:
        digest.update(
            repr((sample.name, sample.split)).encode()
            + sample.xyxy.tobytes()
            + sample.class_id.tobytes()
        )
    return digest.hexdigest()


def training_and_validation(dataset: Dataset) -> tuple[list[Sample], list[Sample]]:
    """The set's own splits, or a hold-out. The same for every seed, so that runs compare."""
    training, held = dataset.split("train", None), dataset.split("val", "test")
    if copies := identical_files(training, held):
        example = next(s for s in training if s in copies).image
        log.warning(
            "%d training images, such as %s, are in val or test too, and are left out",
            len(copies),
            example,
        )
        training = [sample for sample in training if sample not in copies]
    if not any(sample.is_object.any() for sample in training):
        raise FileError(dataset.path, "has no labelled objects to train on")
    validation = dataset.split("val")
    if not any(sample.is_object.any() for sample in validation):
        try:
            training, validation = hold_out_validation(training)
        except TooFewToSplit:
            log.warning("too few images to hold any out: scores come from the training images")
            return training, training
    counts = [class_counts(part, len(dataset.class_names)) for part in (training, validation)]
    for class_id in np.flatnonzero((counts[0] == 0) & (counts[1] > 0)):
        log.warning("class %r has no box to train on", dataset.class_names[class_id])
    return training, validation


def _preparation(
    request: Request, samples: list[Sample], objects: Objects, earlier: Plan | None
) -> Preparation:
    recipe, (channels, white) = request.chosen_recipe(), channels_and_white(samples)
    scale, long_side, gamma = 1.0, None, 1.0
    if isinstance(recipe, FrameRecipe):
        long_side, gamma = recipe.size, recipe.gamma
    else:
        scale = rules.working_scale(objects)
        if (
            earlier
            and not earlier.preparation.long_side
            and 0.5 <= earlier.preparation.scale / scale <= 2
        ):
            scale = earlier.preparation.scale
        scale = recipe.scale or scale
    if earlier:
        channels, gamma = earlier.preparation.channels, earlier.preparation.gamma
    gamma = request.gamma or gamma
    return Preparation(
        channels=channels, intensity_range=(0, white), gamma=gamma, scale=scale, long_side=long_side
    )


def make_plan(
    request: Request, class_names: tuple[str, ...], samples: list[Sample], earlier: Plan | None
) -> tuple[Plan, FramePool]:
    """The plan, and the frames that were loaded to make it. `earlier` is a run to fine-tune."""
    (architecture, options), recipe = request.network(earlier), request.chosen_recipe()
    objects = Objects.of(samples)
    how = _preparation(request, samples, objects, earlier)
    scales = np.array([how.scale_for(*size) for size in objects.frames_wh.tolist()])
    scale = float(np.median(scales))
    if isinstance(options, SpeckOptions):
        # In a trained model, a layer more or less on the way would undo what was learned.
        shape = {} if earlier else rules.speck_body(objects, scale)
        if not (earlier and earlier.pruned):  # a new head would not fit the narrowed layers
            shape["strides"] = rules.head_strides(objects, scale)
        options = options.model_copy(
            update={k: v for k, v in shape.items() if k not in request.options}
        )
    minutes, epochs = request.minutes, request.epochs
    if isinstance(recipe, FrameRecipe):
        width, height = (objects.frames_wh * scales[:, None]).max(0).round()
        input_wh = round_up(width, options.multiple), round_up(height, options.multiple)
        epochs = epochs or (None if minutes else recipe.epochs)
    else:
        input_wh = rules.crop_size(objects, scale, options, recipe.crop)
        minutes = minutes or (None if epochs else DEFAULT_MINUTES)

    seed = request.seed or 0
    pool = FramePool(samples, how, seed)
    pool.advance(0)
    frames = list(pool.frames.values())
    plan = Plan(
        architecture=architecture,
        options=options,
        recipe=recipe,
        class_names=class_names,
        preparation=how,
        levels=levels_of(frames, how),
        appearance=appearance_of(samples, frames, how.white),
        input_wh=input_wh,
        batch=recipe.batch or rules.batch_size(input_wh, options, minutes),
        large_px=objects.large * scale,
        transposes=isinstance(recipe, CropRecipe)
        and recipe.flips
        and rules.allows_transposes(objects),
        seed=seed,
        minutes=minutes,
        epochs=epochs,
        int8=isinstance(options, SpeckOptions) if request.int8 is None else request.int8,
        pruned=bool(request.prune or (earlier and earlier.pruned)),
    )
    return plan, pool
