"""Trains the second look, and keeps it only if it helps on frames that it did not learn from."""

import math
import time
from collections.abc import Iterator
from itertools import compress, count
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from specks.datasets.dataset import Sample, class_counts
from specks.detections import UNKNOWN, Detections
from specks.evaluation.stops import Stops
from specks.networks.crop_classifier import CropClassifier
from specks.progress import log
from specks.runtime.card import SecondLookSettings
from specks.runtime.detector import Detector
from specks.runtime.second_look import SecondLook
from specks.runtime.session import Session
from specks.training.data.object_stats import ObjectStats
from specks.training.engine.optimizers import Muon
from specks.training.export.onnx_graph import traced
from specks.training.model import ModelSpec
from specks.training.recipes.crops import CropRecipe
from specks.training.stages.candidate_batches import CandidateSampler
from specks.training.stages.candidates import (
    NO_CLASS,
    Candidates,
    Examples,
    collect_candidates,
    searched,
)
from specks.training.stages.settings import SecondLookRecipe
from specks.training.storage import prefixed, section

_SEARCH_UNTIL, _LEARN_UNTIL = 0.35, 0.9  # These are shares of the budget. The check has the rest.
_WARMUP_STEPS = 30
_FALSE_STOP_SHARES = np.linspace(0, 0.2, 11)  # The check averages the misses at these.
_RESAMPLES = 200


class TrainedSecondLook(NamedTuple):
    graph: bytes  # This is empty in stored weights, since a fine-tuning makes its own.
    settings: SecondLookSettings
    tensors: dict[str, Tensor]  # Only a fine-tuning needs these: the weights, and some crops.


def _schedule(steps: int | None, deadline: float) -> Iterator[float]:
    """Yields each step's share of the learning rate, until the steps or the time are used up."""
    began = time.monotonic()
    for step in count():
        spent = (time.monotonic() - began) / max(deadline - began, 1e-6)
        if (progress := max(step / (steps or math.inf), spent)) >= 1:
            return
        yield min((step + 1) / _WARMUP_STEPS, 1) * (1 - progress)


def _fit(
    network: CropClassifier,
    sampler: CandidateSampler,
    recipe: SecondLookRecipe,
    schedule: Iterator[float],
    spec: ModelSpec,
) -> None:
    rate, device = recipe.learning_rate, network.spread.device
    # Naming each object's class as well makes the features better. Only training does that.
    class_head = torch.nn.Linear(network.head.in_features, len(spec.class_names)).to(device)
    hidden = [own for own in network.parameters() if own.ndim == 4]
    others = [*(own for own in network.parameters() if own.ndim < 4), *class_head.parameters()]
    bfloat16 = spec.preparation.white == 255 and torch.cpu.get_capabilities().get("avx512_bf16")
    optimizers = (
        Muon(hidden, lr=rate, momentum=0.9, weight_decay=recipe.weight_decay),
        torch.optim.AdamW(others, rate / 4, (0.9, 0.99), weight_decay=0, fused=True),
    )
    for share in schedule:
        pixels, is_object, class_id = (torch.from_numpy(own).to(device) for own in sampler.batch())
        with torch.autocast("cpu", torch.bfloat16, enabled=bool(bfloat16)):
            features = network.features(pixels)
        log_odds = network.head(features := features.float())[:, 0] + recipe.prior
        losses = functional.binary_cross_entropy_with_logits(
            log_odds, is_object.float(), reduction="none"
        ) + functional.cross_entropy(
            class_head(features), class_id, ignore_index=NO_CLASS, reduction="none"
        )
        losses.mean().backward()
        sampler.observe(log_odds.detach().sigmoid().cpu().numpy())
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = share * optimizer.defaults["lr"]
            optimizer.step()
            optimizer.zero_grad()


def chance_of_gain(
    samples: list[Sample], before: list[Detections], after: list[Detections], seed: int = 0
) -> float:
    """Returns how often `after` misses fewer objects than `before`, at equal shares of false stops.

    The frames are resampled, so a gain that rests on one or two of them does not count as sure.
    """
    owner = np.arange(len(samples)).repeat([sample.is_object.sum() for sample in samples])
    draws = np.random.default_rng(seed).integers(len(samples), size=(_RESAMPLES, len(samples)))

    def missed(stops: Stops, rows: NDArray) -> int:
        levels = np.quantile(stops.surest_strays[rows], 1 - _FALSE_STOP_SHARES, method="higher")
        times = np.bincount(rows, minlength=len(samples))[owner]
        return int(times @ (stops.objects[:, None] <= levels).sum(1))

    old, new = Stops.of(samples, before), Stops.of(samples, after)
    return float(np.mean([missed(new, rows) < missed(old, rows) for rows in draws]))


def _helps(
    look: SecondLook,
    detector: Detector,
    samples: list[Sample],
    recipe: SecondLookRecipe,
    deadline: float,
) -> bool:
    """Classes without labels, such as `unknown`, have a scale of their own and are not counted."""
    is_labelled = class_counts(samples, len(detector.class_names)) > 0
    seen, before, after = [], [], []
    least = look.settings.min_confidence
    for sample, frame, found in searched(detector, samples, least, deadline):
        seen.append(sample)
        before.append(found[is_labelled[found.class_id]])
        after.append(look.rescore(frame, before[-1]))
    return chance_of_gain(seen, before, after) >= recipe.least_certainty


def train_second_look(
    detector: Detector,
    spec: ModelSpec,
    training: list[Sample],
    validation: list[Sample],
    recipe: SecondLookRecipe,
    *,
    optics: CropRecipe | None = None,
    earlier: TrainedSecondLook | None = None,
    device: torch.device | str = "cpu",
    seed: int = 0,
    seconds: float = math.inf,
    steps: int | None = None,
) -> TrainedSecondLook | None:
    """Returns None if the second look has nothing to learn, or does not clearly help.

    Samples without boxes are good frames. Give `seconds`, or `steps` for a result that repeats.
    `optics` says how far light and focus may drift. `earlier` is that of a run to fine-tune.
    """
    began, rng = time.monotonic(), np.random.default_rng(seed)
    names = detector.class_names
    known = earlier.settings if earlier else recipe.crops
    is_known = np.isin(np.char.lower(names), [name.lower() for name in known.classes])
    is_common = class_counts(training, len(names)) >= recipe.least_objects
    classes = tuple(name for name in compress(names, is_known | is_common) if name != UNKNOWN)
    settings = known.model_copy(update={"classes": classes})

    good = [sample for sample in training if not len(sample.xyxy)]
    held_out = good[recipe.held_out_every - 1 :: recipe.held_out_every]
    left_out = {*held_out, *validation}
    learned = [sample for sample in training if sample not in left_out]
    if not (classes and learned):
        log.info("no second look: there are too few objects to learn from")
        return None
    deadline = began + _SEARCH_UNTIL * seconds
    candidates = collect_candidates(detector, learned, settings, recipe, rng, deadline)
    if earlier:
        for name, sources in zip(Candidates._fields, candidates, strict=True):
            crops = earlier.tensors[name].numpy()
            sources.append(Examples(crops, np.ones(len(crops)), np.full(len(crops), NO_CLASS)))
    if not all(candidates):
        log.info("no second look: the detector raises no false alarm to learn from")
        return None
    scarcity = max(ObjectStats.of(training).scarcity, 0.1) if is_common.any() else 1
    recipe = recipe.model_copy(update={"resampled_share": scarcity * recipe.resampled_share})
    sampler = CandidateSampler(candidates, spec, recipe, optics or CropRecipe(), rng)
    del candidates  # The sampler has its own copy.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = CropClassifier(settings.side, recipe.width, spec.levels.mean, spec.levels.spread)
        if earlier:
            network.load_state_dict(section(earlier.tensors, "network/"))
        schedule = _schedule(steps, began + _LEARN_UNTIL * seconds)
        _fit(network.to(device), sampler, recipe, schedule, spec)

    example = torch.zeros(2, settings.side, settings.side, spec.preparation.channels)
    axes = {name: {0: "crops"} for name in ("pixels", "log_odds")}
    graph = traced(network.cpu().eval(), example, ["log_odds"], axes)
    look = SecondLook(settings, Session(graph, "the second look"), detector.card)
    if not _helps(look, detector, validation + held_out, recipe, began + seconds):
        log.info("no second look: it does not clearly cut false stops on the validation frames")
        return None
    tensors = prefixed(network.state_dict(), "network/")
    for name, urn in zip(Candidates._fields, (sampler.objects, sampler.false_alarms), strict=True):
        tensors[name] = torch.from_numpy(urn.exemplars(recipe.exemplars, rng))
    return TrainedSecondLook(graph, settings, tensors)
