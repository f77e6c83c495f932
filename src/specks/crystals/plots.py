"""The plots of a screen's report."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from specks.crystals.labels import short_labels
from specks.crystals.results import ConditionResult
from specks.datasets.spreadsheet import Value, value_text
from specks.files import name_order
from specks.reports.plots import line_plot, plot
from specks.sizing.summary import unit_text

MOST_LINES, MOST_FORMS = 10, 12
_MOST_LEVELS = 24  # A variable with more levels gets a scale in place of a grid.


class _Axis:
    """An axis spaces a variable's levels evenly, or uses a numeric scale if there are many."""

    def __init__(self, values: Sequence[Value]) -> None:
        levels = sorted(
            set(values), key=lambda v: v if isinstance(v, float) else name_order(str(v))
        )
        self.is_grid = len(levels) <= _MOST_LEVELS or not isinstance(levels[0], float)
        self.places = {v: i if self.is_grid else v for i, v in enumerate(levels)}

    def label(self, axes: Axes, name: str) -> None:
        if self.is_grid:
            step = 1 + (len(self.places) - 1) // 12
            texts = [value_text(value) for value in self.places][::step]
            labels = short_labels(texts, 14 if name == "y" else max(46 // len(texts), 5))
            getattr(axes, f"set_{name}ticks")(range(0, len(self.places), step), labels)
            axes.set(**{f"{name}lim": (-0.5, len(self.places) - 0.5)})


def phase_groups(
    outcomes: Sequence[ConditionResult], x: str, y: str | None
) -> dict[str, list[ConditionResult]]:
    """Groups conditions by the other variables, wherever those differ at one point of a diagram."""
    first: dict[object, ConditionResult] = {}
    hidden: set[str] = set()
    for outcome in (counted := [outcome for outcome in outcomes if outcome.n]):
        other = first.setdefault((outcome.values[x], y and outcome.values[y]), outcome)
        hidden |= {name for name, value in outcome.values.items() if value != other.values[name]}
    groups = defaultdict(list)
    for outcome in counted:
        own = (
            f"{name} = {value_text(v) or 'not given'}"
            for name, v in outcome.values.items()
            if name in hidden
        )
        groups[", ".join(own)].append(outcome)
    return groups


def phase_diagrams(
    outcomes: Sequence[ConditionResult], forms: Sequence[str], x: str, y: str | None, each: bool
) -> list[dict[str, str]]:
    """Plots the commonest form, and if asked `each` form's share. Replicates are pooled."""
    pooled = defaultdict[tuple[Value, Value], np.ndarray](lambda: np.zeros(len(forms) + 1))
    for outcome in outcomes:
        place = outcome.values[x], outcome.values[y] if y else ""
        if outcome.n and None not in place:
            pooled[place] += [*(form.share["count"] for form in outcome.forms), outcome.n]
    if not pooled:
        return []
    across, up = (_Axis(values) for values in zip(*pooled, strict=True))
    places = np.array([(across.places[a], up.places[b]) for a, b in pooled], float)
    totals = np.array(list(pooled.values()))
    shares = totals[:, :-1] / totals[:, -1:]

    def diagram(
        title: str, colours: Sequence[tuple], labels: Sequence[str], legend: dict[str, tuple]
    ) -> dict[str, str]:
        def paint(axes: Axes) -> None:
            if across.is_grid and up.is_grid:
                cells = np.zeros((len(up.places), len(across.places), 4))
                cells[*places.astype(int).T[::-1]] = colours
                axes.imshow(cells, origin="lower", aspect="auto", interpolation="none")
                axes.grid(False)
            else:
                axes.scatter(
                    places[:, 0], places[:, 1], 40, colours, edgecolors="grey", linewidths=0.3
                )
            axes.set_position((0.26, 0.2, 0.7, 0.7))  # Labels may take two lines.
            across.label(axes, "x")
            up.label(axes, "y")
            if across.is_grid and up.is_grid and len(across.places) <= 12 and len(up.places) <= 12:
                size = min(9, 66 / len(across.places))
                for (left, bottom), label in zip(places.tolist(), labels, strict=True):
                    axes.text(left, bottom, label, ha="center", va="center", size=size)
            else:  # The cells are too small for labels.
                patches = [Patch(color=colour) for colour in legend.values()]
                axes.legend(patches, list(legend), loc="upper left", bbox_to_anchor=(1, 1))
                axes.set_position((0.26, 0.2, 0.5, 0.7))

        return plot(title, x, y or "", paint)

    def tint(form: int, strength: float) -> tuple[float, ...]:
        return (*(1 - 0.8 * strength * (1 - np.array(to_rgb(f"C{form}")))), 1)

    commonest = [(int(row.argmax()), row.max()) for row in shares]
    colours = [tint(form, share**0.5) for form, share in commonest]
    short = short_labels(forms, max(44 // len(across.places), 6), 1)
    names = [f"{short[form]}\n{share:.0%}" if share else "none" for form, share in commonest]
    legend = {name: tint(form, 1) for form, name in enumerate(short_labels(forms, 12))}
    return [diagram("The commonest form", colours, names, legend)] + [
        diagram(
            f"Share with {name}",
            [tint(form, share) for share in shares[:, form]],
            [f"{share:.0%}" for share in shares[:, form]],
            {f"{share:.0%}": tint(form, share) for share in (0.1, 0.5, 1)},
        )
        for form, name in enumerate(short_labels(forms, 30, 1)[: MOST_FORMS * each])
    ]


def ranking_plot(best: Sequence[ConditionResult], form: int, name: str) -> dict[str, str]:
    def paint(axes: Axes) -> None:
        shares = [outcome.forms[form].share for outcome in best]
        rows = range(len(best))
        lows, highs = zip(*(share["interval"] for share in shares), strict=True)
        axes.hlines(rows, lows, highs, f"C{form}")
        axes.plot([share["share"] for share in shares], rows, "o", color=f"C{form}")
        axes.set_yticks(rows, short_labels([outcome.name for outcome in best], 22), size=8)
        axes.set(xlim=(-0.02, 1.02), ylim=(len(best) - 0.5, -0.5))
        axes.xaxis.set_major_formatter(PercentFormatter(1))

    return plot(f"Best for {name}", "share, with its 95% interval", "", paint, left=0.36)


def length_plot(best: Sequence[ConditionResult], form: int, name: str) -> dict[str, str] | None:
    sized = [outcome for outcome in best if outcome.forms[form].lengths.is_sound]
    if not sized:
        return None
    unit, steps, lines = sized[0].size_unit, np.linspace(0, 100, 101), {}
    sized = [outcome for outcome in sized if outcome.size_unit == unit][:5]
    for outcome, label in zip(sized, short_labels([own.name for own in sized], 30), strict=True):
        lengths = outcome.forms[form].lengths
        lines[f"{label} (n = {len(lengths.sizes)})"] = lengths.at(steps), steps
    return line_plot(name, f"length, {unit_text(unit)}", "% of crystals below it", lines)


def kinetics_plot(outcomes: Sequence[ConditionResult], unit: str) -> dict[str, str]:
    timed = {o.name: o.kinetics for o in outcomes if o.kinetics and o.kinetics.unit == unit}

    def paint(axes: Axes) -> None:
        drawn = {}
        for number, (name, kinetics) in enumerate(list(timed.items())[:MOST_LINES]):
            times, shares = np.r_[0, kinetics.curve[0], kinetics.end], np.r_[0, kinetics.curve[1]]
            colour, rate = f"C{number}", kinetics.per_droplet
            drawn[name] = axes.step(times, np.r_[shares, shares[-1]], colour, where="post")[0]
            if rate and rate.value and rate.growth_time is not None:
                steps = np.linspace(rate.growth_time, kinetics.end, 60)
                fitted = 1 - np.exp(-rate.value * (steps - rate.growth_time))
                axes.plot(steps, fitted, "--", color=colour, linewidth=1)
        axes.legend(list(drawn.values()), short_labels(list(drawn), 30))
        axes.set_ylim(0, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1))

    return plot("Droplets with crystals, and the fit (dashed)", f"time, {unit}", "", paint)
