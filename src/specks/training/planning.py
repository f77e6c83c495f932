"""From what the user asked for, and their data, to a plan."""

from collections.abc import Sequence

import numpy as np

from specks.datasets.dataset import Sample
from specks.detections import UNKNOWN
from specks.errors import SpecksError
from specks.progress import log
from specks.runtime.card import Preparation
from specks.training.architectures.base import Architecture
from specks.training.catalogue import named_models, named_recipes, preset
from specks.training.data.object_stats import ObjectStats
from specks.training.data.painting import TYPICAL_SIDES
from specks.training.data.pool import FramePool
from specks.training.data.survey import channels_and_white, levels_of
from specks.training.finetuning import EarlierRun
from specks.training.model import ModelSpec
from specks.training.plan import Plan
from specks.training.recipes.base import Recipe
from specks.training.request import TrainingRequest
from specks.training.stages.view_check import learn_appearance

_RARE_OVERLAPS = 0.01


def choose_architecture(
    request: TrainingRequest, earlier: ModelSpec | None = None
) -> tuple[str, Architecture]:
    if earlier is None:
        name = request.model or "speck"
        return name, preset(named_models(), "model", name, request.options)
    name = earlier.name
    if request.model not in (None, name):
        raise SpecksError(f"cannot train {request.model} from the weights of {name}")
    if request.prune and not earlier.architecture.can_be_pruned:
        raise SpecksError(f"{name} cannot be pruned; to shrink {name}, give it as --teacher")
    if earlier.pruned and request.options:
        raise SpecksError("a pruned model's options cannot change")
    return name, preset({name: earlier.architecture}, "model", name, request.options)


def choose_recipe(request: TrainingRequest) -> tuple[str, Recipe]:
    name = request.recipe or "fast"
    return name, preset(named_recipes(), "recipe", name, request.recipe_options)


def require_same_settings(request: TrainingRequest, plan: Plan) -> None:
    """A run resumes with the settings that it began with, so other ones are refused."""
    spec = plan.spec
    stored = plan.model_dump(include={"minutes", "epochs", "seed", "int8", "false_stops"})
    stored |= {"model": spec.name, "recipe": plan.recipe_name, "gamma": spec.preparation.gamma}
    for name, value in stored.items():
        if getattr(request, name) not in (None, value):
            raise SpecksError(
                f"the run began with {name} {value}; resume it without giving another"
            )
    for what, name, part, changes in (
        ("model", spec.name, spec.architecture, request.options),
        ("recipe", plan.recipe_name, plan.recipe, request.recipe_options),
    ):
        if preset({name: part}, what, name, changes) != part:
            raise SpecksError(f"the run began with other {what} options; resume it without them")


def _preparation(
    request: TrainingRequest,
    recipe: Recipe,
    samples: list[Sample],
    objects: ObjectStats,
    earlier: ModelSpec | None,
    kept: EarlierRun | None,
) -> Preparation:
    channels, white = channels_and_white(samples)
    fields = recipe.scaling(objects, earlier.preparation if earlier else None)
    fields["channels"] = channels
    if earlier:
        fields |= earlier.preparation.model_dump(include={"channels", "gamma"})
    if kept:  # A few dim frames do not make the camera shallower.
        white = max(white, kept.spec.preparation.white)
    if kept and kept.is_lacking.any():  # The lacking classes are known only at the earlier scale.
        if {"scale", "size"} & request.recipe_options.keys():
            log.warning("the earlier run's scale is kept, for the classes that these images lack")
        fields |= kept.spec.preparation.model_dump(include={"scale", "long_side"})
    if request.gamma:
        fields["gamma"] = request.gamma
    return Preparation(intensity_range=(0, white), **fields)


def _within_reach(how: Preparation, objects: ObjectStats, longest_px: float) -> Preparation:
    """Shrinks the frames further, if the large objects are longer than the model can learn."""
    longest = max(objects.large, np.percentile(objects.sides.max(1), 99.5) / 1.15)
    if (share := float(longest_px / (longest * objects.typical_scale(how)))) >= 1:
        return how
    log.warning(
        "objects are up to %d px long, so this model sees the frames at a scale of %.2f. "
        "Small objects may suffer; speck has no such limit",
        longest,
        longest_px / longest,
    )
    if how.long_side:
        return how.model_copy(update={"long_side": int(how.long_side * share)})
    return how.model_copy(update={"scale": how.scale * share})


def _outlined(
    request: TrainingRequest,
    architecture: Architecture,
    recipe: Recipe,
    class_names: tuple[str, ...],
    objects: ObjectStats,
    kept: EarlierRun | None,
) -> tuple[str, ...]:
    """Returns the classes whose outlines these labels teach, or a rehearsal keeps."""
    class_ids = set(objects.outlined)
    if kept:
        had = np.isin(kept.spec.class_names, kept.spec.outlined)
        class_ids.update(kept.own_ids[had & kept.is_lacking].tolist())
        if lost := [class_names[own] for own in kept.own_ids[had] if own not in class_ids]:
            log.warning("%s will have no outlines, since these labels are boxes", ", ".join(lost))
    if class_ids and not (architecture.can_learn_outlines and recipe.teaches_outlines):
        log.warning("only boxes are learned; outlines need model speck and recipe fast")
        return ()
    is_wanted = "outlines" not in request.options or architecture.model_dump()["outlines"]
    return tuple(class_names[own] for own in sorted(class_ids)) if is_wanted else ()


def _nms_iou(
    request: TrainingRequest, recipe: Recipe, objects: ObjectStats, kept: EarlierRun | None
) -> float:
    """Where labelled objects lie apart, two findings that overlap are pieces of one object."""
    apart = recipe.apart_nms_iou
    if not apart or "nms_iou" in request.recipe_options or objects.outlined:
        return recipe.nms_iou
    if objects.share_overlapping(apart / 2) > _RARE_OVERLAPS:
        return recipe.nms_iou
    return max(apart, kept.spec.nms_iou if kept else 0)


def make_plan(
    request: TrainingRequest,
    class_names: tuple[str, ...],
    samples: list[Sample],
    earlier: ModelSpec | None = None,
    kept: EarlierRun | None = None,
    *,
    finds_unknown: bool = False,
    held_out: Sequence[Sample] = (),
    on_gpu: bool = False,
) -> tuple[Plan, FramePool]:
    """Returns the plan, and the frames that were loaded for it.

    `earlier` is the model to fine-tune, and `kept` what must stay of its knowledge. If the model
    `finds_unknown`, `class_names` must hold `unknown`, and no sample needs a box. The
    `held_out` frames teach nothing, but must share one range of values with the rest.
    """
    name, architecture = choose_architecture(request, earlier)
    recipe_name, recipe = choose_recipe(request)
    objects = ObjectStats.of(samples)
    if not (len(objects.sides) or recipe.can_paint):
        raise SpecksError(f"recipe {recipe_name} needs labelled objects; use recipe fast")
    if paints := finds_unknown and recipe.can_paint:
        objects = objects.with_class(TYPICAL_SIDES)
    outlined = _outlined(request, architecture, recipe, class_names, objects, kept)
    objects = objects if outlined else objects.as_boxes()
    every = list(dict.fromkeys([*samples, *held_out]))
    how = _preparation(request, recipe, every, objects, earlier, kept)
    if not (kept and kept.is_lacking.any()):
        how = _within_reach(how, objects, architecture.longest_px(in_crops=recipe.cuts_crops))
    scale, was_pruned = objects.typical_scale(how), bool(earlier and earlier.pruned)
    suited = architecture.options_for(
        objects, scale, trained=bool(earlier), pruned=was_pruned, pyramid=recipe.teaches_pyramids
    )
    if architecture.can_learn_outlines:
        suited["outlines"] = bool(outlined)
    architecture = preset({name: architecture}, "model", name, suited | dict(request.options))
    if architecture.pyramid.levels > 1 and not recipe.teaches_pyramids:
        raise SpecksError(f"recipe {recipe_name} cannot train a model with an image pyramid")
    budget = recipe.budget(request.minutes, request.epochs)._replace(on_gpu=on_gpu)
    batching = recipe.batching(objects, architecture, how, budget)
    large_px, seed = architecture.pyramid.as_seen(objects.large * scale), request.seed or 0

    pool = FramePool(samples, how, seed)
    pool.advance(0)
    frames = list(pool.frames.values())
    levels, sizes = levels_of(frames, how), [(sample.width, sample.height) for sample in samples]
    normal = kept.spec.appearance if kept else None
    appearance = learn_appearance(sizes, frames, how.white, recipe.view, normal)
    if kept:
        levels = kept.spec.levels if how.gamma == kept.spec.preparation.gamma else levels
    if kept and kept.is_lacking.any():
        large_px = max(large_px, kept.record.plan.large_px)
    spec = ModelSpec(
        name=name,
        architecture=architecture,
        class_names=class_names,
        preparation=how,
        levels=levels,
        appearance=appearance,
        training_window=recipe.window(batching.input_wh, large_px, architecture.multiple),
        nms_iou=_nms_iou(request, recipe, objects, kept),
        outlined=outlined,
        pruned=bool(request.prune) or was_pruned,
    )
    plan = Plan(
        spec=spec,
        recipe_name=recipe_name,
        recipe=recipe,
        large_px=large_px,
        seed=seed,
        int8=architecture.int8_by_default if request.int8 is None else request.int8,
        false_stops=request.false_stops,
        finds_unknown=finds_unknown,
        painted_class=class_names.index(UNKNOWN) if paints else None,
        **batching._asdict(),
        minutes=budget.minutes,
        epochs=budget.epochs,
    )
    return plan, pool
