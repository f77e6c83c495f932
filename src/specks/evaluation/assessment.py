"""The plain answer that opens each report: may a line rely on this model, and what next?"""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from specks.detections import UNKNOWN
from specks.evaluation.intervals import needed_for

if TYPE_CHECKING:
    from specks.evaluation.scores import Evaluation

DEFAULT_FALSE_STOPS = 0.01
MOST_PASSED = 0.05  # A model that passes more of its objects is not called fit.

Fitness = Literal["fit", "unproven", "unfit"]
_HEADLINES = {
    "fit": "Fit for a line",
    "unproven": "Not yet shown to be fit for a line",
    "unfit": "Not fit for a line",
}


class Assessment(NamedTuple):
    fitness: Fitness
    headline: str
    figures: list[str]
    weakest_class: str | None
    next_steps: list[str]

    @property
    def sentences(self) -> list[str]:
        return [self.headline, *self.figures, *(f"Next: {step}" for step in self.next_steps)]


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.995 else "100%"


def _fitness(share: dict[str, Any], limit: float) -> Fitness:
    low, high = share["interval"] or (0, 1)
    return "fit" if high <= limit else "unfit" if low > limit else "unproven"


def _counted(share: dict[str, Any], what: str) -> str:
    low, high = map(_percent, share["interval"])
    counts = f"{share['count']:,} of {share['of']:,} {what}"
    return f"{counts} ({_percent(share['share'])}; the true rate is likely {low} to {high})"


def _figures(station: dict[str, Any], evaluation: Evaluation) -> list[str]:
    stopped, passed, frames = (station[key] for key in ("false_stops", "missed", "passed_frames"))
    at = f"At the station's threshold of {station['threshold']:g}"
    if stopped["of"]:
        sentences = [f"{at}, {_counted(stopped, 'good frames stop')}."]
        if faults := int(evaluation.stops.is_fault[evaluation.stops.is_clean].sum()):
            sentences.append(f"Of those, {faults} stop because their view cannot be judged.")
    else:
        sentences = [f"{at}, it is not known how many good frames stop, as none was scored."]
    if not passed["of"]:
        return [*sentences, "It is not known how many objects pass, as none is labelled."]
    sentences.append(f"{_counted(passed, 'objects pass')}.")
    if frames["of"] != passed["of"]:
        whole = f"{frames['count']:,} of the {frames['of']:,} frames with objects"
        sentences[-1] += f" {whole} pass as a whole."
    return sentences


def _weakest(evaluation: Evaluation, threshold: float) -> tuple[str, str] | None:
    """Returns the class of which the largest share passes, or else the one with the lowest AP."""
    class_id, passes = evaluation.matches.true_class, evaluation.stops.objects < threshold
    if len(present := np.unique(class_id).tolist()) < 2:
        return None
    names = evaluation.class_names
    ap = {own: evaluation.by_class[names[own]]["map50"] for own in present}
    worst = max(present, key=lambda own: (passes[class_id == own].mean(), -ap[own]))
    own = passes[class_id == worst]
    how = f"{own.sum():,} of its {len(own):,} objects pass, and its AP50 is {ap[worst]:.2f}"
    return names[worst], f"The weakest class is {names[worst]}: {how}."


def _on_good_frames(stopped: dict[str, Any], budget: float) -> list[str]:
    fitness, needed = _fitness(stopped, budget), needed_for(budget)
    how = f"`train --good DIR` holds back half of what it gets, so give it {2 * needed:,}"
    wanted = f"at least {needed:,} unseen good frames are needed to promise {_percent(budget)}"
    if fitness == "fit":
        return []
    if not stopped["of"]:
        return [f"add good frames; {wanted}. {how}, or give `eval` them as --clean."]
    if fitness == "unfit" or stopped["of"] >= needed:
        return ["add good frames like those that stop to `train --good DIR`, and train again."]
    supported = f"These {stopped['of']:,} support a rate of {_percent(stopped['interval'][1])}"
    return [f"add good frames. {supported}, and {wanted}. {how}."]


def _on_objects(station: dict[str, Any], weakest: str | None, *, has_labels: bool) -> list[str]:
    passed = station["missed"]
    if (fitness := _fitness(passed, MOST_PASSED)) == "fit":
        return []
    if not passed["of"]:
        return ["label some frames that have defects, and score the model on them with `eval`."]
    if fitness == "unproven" and passed["share"] <= MOST_PASSED:
        least = f"at least {needed_for(MOST_PASSED)} are needed, and more if any of them pass"
        return [f"score more labelled objects; {least}."]
    which = f"objects of {weakest}" if weakest and has_labels else "objects like those that pass"
    steps = [f"label more {which}, and train for longer."]
    if station["false_stops"]["of"]:
        steps.append("look at the most suspect good frames: a defect in one raises the threshold.")
    return steps


def assess(evaluation: Evaluation) -> Assessment:
    """If the model trained on some of the images, only unseen ones count, if there are any."""
    evaluation = evaluation.unseen or evaluation
    station, budget = evaluation.station, evaluation.budget or DEFAULT_FALSE_STOPS
    both = {_fitness(station["false_stops"], budget), _fitness(station["missed"], MOST_PASSED)}
    figures, weakest = _figures(station, evaluation), _weakest(evaluation, station["threshold"])
    name, has_labels = weakest[0] if weakest else None, evaluation.class_names != (UNKNOWN,)
    steps = _on_good_frames(station["false_stops"], budget)
    steps += _on_objects(station, name, has_labels=has_labels)
    if evaluation.trained_on:
        both.add("unproven")
        steps.insert(0, "score the model on images that it did not train on.")
    fitness: Fitness = "unfit" if "unfit" in both else "fit" if both == {"fit"} else "unproven"
    limits = f"{_percent(budget)} of good frames may stop, and {_percent(MOST_PASSED)} of objects"
    headline = f"{_HEADLINES[fitness]}, where at most {limits} may pass."
    figures += [weakest[1]] if weakest else []
    steps = steps or ["try it on the line. These figures hold only for frames like these."]
    return Assessment(fitness, headline, figures, name, steps)
